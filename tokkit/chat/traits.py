"""What a chat template needs of its messages, found by rendering probes.

A probe is a short made-up chat whose texts occur nowhere else, so the prompt shows whether and how
the template wrote each. Every question is asked once, when a message first raises it.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

from tokkit.chat.messages import REASONING_FIELDS, ChatRequest, Message
from tokkit.chat.templates.sandbox import TooCostlyError
from tokkit.errors import TokkitError
from tokkit.lazy import cached_property

TEXT, OTHER_TEXT, QUESTION, NAME, KEY, VALUE = (f"zq{word}qz" for word in "abcdef")
_PARAMETERS = {
    "type": "object",
    "properties": {KEY: {"type": "string", "description": "A value."}},
    "required": [KEY],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": NAME, "description": "A tool.", "parameters": _PARAMETERS},
    }
]
# A template that prints a part as data, in place of its text, shows this too.
_PART_ID = "zqidqz"
_THINKING_ON = {"enable_thinking": True, "thinking": True}


@contextmanager
def probing() -> Iterator[None]:
    """Ignore a template's rejection of a probe, unless the template has exceeded a limit."""
    try:
        yield
    except TooCostlyError:
        raise
    except TokkitError:
        pass


class ContentForms(NamedTuple):
    """The forms in which a template writes one role's content."""

    string: bool
    parts: int
    """How many text parts it writes: 0, 1, or 2 for any number."""


class CallForm(NamedTuple):
    """A form of an assistant's message in which the template writes its tool calls."""

    arguments: Literal["mapping", "text"]
    content: str | None
    """What stands for no content."""


@dataclass(frozen=True)
class Supported:
    """What a template can write."""

    system: bool
    tools: bool
    parallel_calls: bool
    reasoning: bool
    parts: bool
    """Whether it reads a list of parts itself. Text parts are joined for one that does not."""


class Traits:
    """The answers that probes give about one template.

    Args:
        write: Renders a request as it is.
        variables: Those without which the template renders nothing.
    """

    def __init__(self, write: Callable[[ChatRequest], str], variables: dict[str, Any]) -> None:
        self._write = write
        self._variables = variables
        self.content_forms = cache(self._content_forms)
        self.writes_part = cache(self._writes_part)

    @cached_property
    def renders(self) -> bool:
        """Whether the template renders a user's question at all."""
        return any(self.content_forms("user"))

    def supported(self) -> Supported:
        calls = [self._call(), self._call(id="call00002", value=OTHER_TEXT)]
        both = self._round(calls)
        return Supported(
            system=any(self.content_forms("system")),
            tools=self.writes_tools,
            parallel_calls=VALUE in both and OTHER_TEXT in both,
            reasoning=self.reasoning_field is not None,
            parts=self.content_forms("user").parts > 0,
        )

    # Messages that this template takes, for other probes to build on.

    def message(self, role: str, text: str) -> Message:
        """A message with this text, in a form that the template takes."""
        forms = self.content_forms(role)
        needs_parts = forms.parts and not forms.string
        return self._bare(role, [{"type": "text", "text": text}] if needs_parts else text)

    def _bare(self, role: str, content: Any) -> Message:
        message = {"role": role, "content": content}
        if role == "tool":
            return message | {"name": NAME, "tool_call_id": "call00001"}
        if role == "assistant" and self.needs_reasoning:
            return message | {"reasoning_content": ""}
        return message

    def _call(
        self, form: CallForm | None = None, *, id: str = "call00001", value: str = VALUE
    ) -> dict[str, Any]:
        form = form or self.call_form
        arguments = json.dumps({KEY: value}) if form and form.arguments == "text" else {KEY: value}
        return {"id": id, "type": "function", "function": {"name": NAME, "arguments": arguments}}

    def _round(
        self, calls: list[Any], form: CallForm | None = None, *, name: bool = True, **fields: Any
    ) -> str:
        """The prompt for a question, a reply with these calls and fields, and their results."""
        form = form or self.call_form
        reply = self._bare("assistant", form.content if form else "") | {"tool_calls": calls}
        reply |= fields
        result = self.message("user", TEXT) | {"role": "tool"} | ({"name": NAME} if name else {})
        results = [result | ({"tool_call_id": c["id"]} if "id" in c else {}) for c in calls]
        return self._render([self.message("user", QUESTION), reply, *results], TOOLS)

    def _render(self, messages: list[Message], tools: Any = None, **more: Any) -> str:
        """The prompt, or "" if the template rejects the messages with and without tools."""
        more.setdefault("variables", self._variables)
        for offered in (tools, None if tools else TOOLS):
            with probing():
                return self._write(ChatRequest(messages=messages, tools=offered, **more))
        return ""

    # Content

    def _in_context(self, message: Message) -> str:
        """The prompt for the shortest chat in which such a message may stand."""
        if message["role"] == "user":
            return self._render([message])
        question = self.message("user", QUESTION)
        if message["role"] == "assistant":
            return self._render([question, message])
        if message["role"] != "tool":
            return self._render([message, question])
        form = self.call_form
        call = self._bare("assistant", form.content if form else "")
        return self._render([question, call | {"tool_calls": [self._call()]}, message], TOOLS)

    def _content_forms(self, role: str) -> ContentForms:
        def prompt(content: Any) -> str:
            return self._in_context(self._bare(role, content))

        first, second = ({"type": "text", "text": t, "id": _PART_ID} for t in (TEXT, OTHER_TEXT))
        one = prompt([first])
        reads_parts = TEXT in one and _PART_ID not in one
        both = prompt([first, second]) if reads_parts else ""
        return ContentForms(
            TEXT in prompt(TEXT), reads_parts + (TEXT in both and OTHER_TEXT in both)
        )

    def _writes_part(self, role: str, kind: str) -> bool:
        """Whether a part of this type, such as `image`, leaves a trace in the prompt."""
        text = {"type": "text", "text": TEXT}
        plain, more = (
            self._in_context(self._bare(role, parts))
            for parts in ([text], [{"type": kind, kind: OTHER_TEXT}, text])
        )
        return more not in ("", plain)

    @cached_property
    def knows_developer(self) -> bool:
        """Whether `developer` is a role of its own, and not only copied into a header."""
        content = self.message("system", TEXT)["content"]
        known, made_up = (self._in_context(self._bare(r, content)) for r in ("developer", NAME))
        return TEXT in known and known.lower() != made_up.lower().replace(NAME, "developer")

    # Reasoning

    @cached_property
    def needs_reasoning(self) -> bool:
        """Whether an assistant's message must have a field for reasoning, even an empty one."""
        question = self.message("user", QUESTION)
        reply = question | {"role": "assistant"}
        return not self._render([question, reply]) and bool(
            self._render([question, reply | {"reasoning_content": ""}])
        )

    @cached_property
    def reasoning_field(self) -> str | None:
        """The field in which the template reads reasoning: `content` if in a `thinking` part."""
        question, answer = self.message("user", QUESTION), self.message("assistant", OTHER_TEXT)
        answer.pop("reasoning_content", None)
        call = {"role": "assistant", "content": "", "tool_calls": [self._call()]}
        on = self._variables | _THINKING_ON
        for field, reply in product(REASONING_FIELDS, (answer, call)):
            if TEXT in self._render([question, reply | {field: TEXT}], TOOLS, variables=on):
                return field
        thought = {"type": "thinking", "thinking": TEXT, "id": _PART_ID}
        prompt = self._in_context(answer | {"content": [thought, {"type": "text", "text": NAME}]})
        return "content" if TEXT in prompt and _PART_ID not in prompt else None

    # Tools and their calls

    @cached_property
    def writes_tools(self) -> bool:
        return NAME in self._render([self.message("user", QUESTION)], TOOLS)

    @cached_property
    def needs_whole_tools(self) -> bool:
        """Whether a tool must have the description and parameters that OpenAI lets it omit."""
        return self._refuses_tool()

    @cached_property
    def needs_properties(self) -> bool:
        """Whether a tool's parameters must list their properties, even if there are none."""
        return self._refuses_tool(description="A tool.", parameters={"type": "object"})

    @cached_property
    def needs_property_descriptions(self) -> bool:
        parameters = _PARAMETERS | {"properties": {KEY: {"type": "string"}}}
        return self._refuses_tool(description="A tool.", parameters=parameters)

    def _refuses_tool(self, **fields: Any) -> bool:
        tools = [{"type": "function", "function": {"name": NAME, **fields}}]
        return self.writes_tools and NAME not in self._render([self.message("user", TEXT)], tools)

    @cached_property
    def writes_documents(self) -> bool:
        documents = [{"title": NAME, "text": TEXT}]
        return TEXT in self._render([self.message("user", QUESTION)], documents=documents)

    @cached_property
    def call_form(self) -> CallForm | None:
        """The first form in which calls are written right, or None if the template has none."""
        for content in ("", None):
            for form in (CallForm("mapping", content), CallForm("text", content)):
                prompt = self._round([self._call(form)], form)
                # Python's spelling of a dict, or JSON that was encoded twice, is not a call.
                wrong = (str({KEY: VALUE}), f'\\"{VALUE}')
                if VALUE in prompt and not any(one in prompt for one in wrong):
                    return form
        return None

    @cached_property
    def writes_text_after_results(self) -> bool:
        """Whether the text beside a call comes after its result, as if it were the answer."""
        prompt = self._round([self._call()], content=OTHER_TEXT)
        return 0 <= prompt.find(TEXT) < prompt.find(OTHER_TEXT)

    @cached_property
    def refuses_text_with_reasoning(self) -> bool:
        """Whether a call may have text or reasoning beside it, but not both."""
        calls = [self._call()]
        reasoning: Message = dict.fromkeys(REASONING_FIELDS, OTHER_TEXT)
        both = self._round(calls, content=OTHER_TEXT, **reasoning)
        return not both and OTHER_TEXT in self._round(calls, **reasoning)

    @cached_property
    def takes_text_arguments(self) -> bool:
        """Whether arguments as JSON text are written just as `call_form`'s are."""
        as_text = self._call(CallForm("text", ""))
        return self._round([as_text]) == self._round([self._call()])

    @cached_property
    def takes_bare_calls(self) -> bool:
        """Whether a call may be its name and arguments alone, without `type` and `function`."""
        call = self._call()
        return VALUE in self._round([call["function"] | {"id": call["id"]}])

    @cached_property
    def needs_call_type(self) -> bool:
        call = self._call()
        del call["type"]
        return VALUE not in self._round([call])

    @cached_property
    def needs_call_ids(self) -> bool:
        call = self._call()
        del call["id"]
        return VALUE not in self._round([call])

    @cached_property
    def needs_short_ids(self) -> bool:
        """Whether a call's id must be nine letters and digits."""
        return VALUE not in self._round([self._call(id="call_0123456789abcdefghijklmn")])

    @cached_property
    def needs_result_names(self) -> bool:
        """Whether a tool's message must name its tool, which OpenAI's format leaves out."""
        calls = [self._call()]
        return self._round(calls, name=False) != self._round(calls)
