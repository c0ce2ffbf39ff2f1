"""Finding what a template left out of a prompt, so that nothing is lost in silence."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from tokkit.chat.messages import ChatRequest, Message, is_reply
from tokkit.chat.prompts import RESULT_FIELDS, Prompt, Source
from tokkit.chat.templates import traced
from tokkit.errors import TokkitError

_TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_ ]+\]")
_OTHER_TEXT_FIELDS = {*RESULT_FIELDS, "blocks", "function", "function_call", "refusal", "text"}


def texts_to_find(request: ChatRequest, template: str) -> list[str] | None:
    """The texts and called names that a complete prompt holds, in order.

    None if a search of the prompt could not prove that it is complete, so that tracing is needed.
    """
    if request.has_opaque or request.documents:
        return None
    texts = []
    for message in request.messages:
        for value in _texts(message):
            if not isinstance(value, str):
                return None
            if text := value.strip():
                if text in template:  # The template itself may have written it.
                    return None
                texts.append(text)
    return texts


def has_everything(prompt: Prompt, texts: list[str], template: str) -> bool:
    """Whether an untraced prompt holds the tools, and the result of `texts_to_find`."""
    request, position = prompt.request, 0
    if prompt.left_out or request.moved:
        return False
    if request.tools and not _shows_description(prompt, request.tools[-1], template):
        return False
    for text in texts:
        if (position := prompt.text.find(text, position)) < 0:
            return False
        position += len(text)
    return True


def _shows_description(prompt: Prompt, tool: Any, template: str) -> bool:
    """Whether the prompt has a tool's description, and no message could have put it there."""
    function = tool.get("function", tool)
    text = function.get("description") if isinstance(function, dict) else None
    words = re.split(r"[^\w ]", str(text or ""), maxsplit=1)[0]  # JSON may escape what follows.
    in_messages = repr(prompt.request.messages).count(words)
    return words not in template and prompt.text.count(words) > in_messages


def _texts(message: Message) -> list[Any]:
    """A message's content and the names that it calls. Anything else is given as None."""
    content, calls = message.get("content") or "", message.get("tool_calls", [])
    if not isinstance(calls, list) or not _OTHER_TEXT_FIELDS.isdisjoint(message):
        return [None]
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
    else:
        texts = [content.get("text") if isinstance(content, dict) else content]
    for call in calls:
        function = call.get("function") if isinstance(call, dict) else None
        texts.append(function.get("name") if isinstance(function, dict) else None)
    return texts


def check_objects(prompt: Prompt) -> None:
    """Refuse a prompt that holds the stand-in for an object without a JSON value."""
    if not prompt.request.has_opaque:
        return
    for _, _, origin in prompt.runs:
        index, field, value = prompt.source_of(origin)
        if field == "opaque":
            place = "The chat's other input" if index is None else f"messages[{index}]"
            raise TokkitError(
                f"{place} holds an object of type {value[1:-1]}, which the chat template would "
                "print. Turn it into text first."
            )


def dropped(prompt: Prompt, template: str) -> Iterator[str]:
    """Describes each of the tools, documents, texts and calls that the prompt wholly lacks."""
    for source, written in _written(prompt):
        index, field, value = source
        if written or not _has_text(value):
            continue
        if index is None:
            yield f"the {field}"
        elif field == "name":
            yield f"a tool call of messages[{index}]"
        elif (field in ("text", "result") and not _is_switch(value, template)) or (
            field == "reasoning" and index in prompt.request.moved
        ):
            role = prompt.request.messages[index].get("role")
            yield f"the text of messages[{index}] (role {role!r:.40})"


def reply_after_results(prompt: Prompt) -> int | None:
    """The reply whose text the template moved behind the last tool's result, if it did.

    That text then stands where the generation prompt should, as if the model had answered.
    """
    messages = prompt.request.messages
    if prompt.request.add_generation_prompt and messages[-1].get("role") == "tool":
        texts = [span.message for span in prompt.spans if span.field == "text"]
        if len(messages) - 1 in texts and texts[-1] is not None and is_reply(messages[texts[-1]]):
            return texts[-1]
    return None


def dropped_reasoning(prompt: Prompt, replies: Container[int | None]) -> list[str]:
    """The replies among these whose reasoning is not in the prompt."""
    lost = []
    for (index, field, value), written in _written(prompt):
        if index not in replies or not isinstance(value, str) or written >= len(value.strip()):
            continue
        # Templates also cut reasoning off the start of the content, at a closing tag.
        is_cut = field == "text" and written < len("".join(_TAG.sub("", value).split()))
        if is_cut or (field == "reasoning" and not written):
            lost.append(f"messages[{index}]")
    return lost


def _written(prompt: Prompt) -> list[tuple[Source, int]]:
    """Each source, and how many of its characters are in the prompt. Empty if that is unknown."""
    counts: Counter[int] = Counter()
    for start, end, origin in prompt.runs:
        if origin & traced.MIXED:
            return []
        counts[origin >> traced.SOURCE_SHIFT] += end - start
    return [(source, counts[number]) for number, source in enumerate(prompt.sources)]


def _has_text(value: Any) -> bool:
    """Whether a value would leave traced characters. Numbers have no origin."""
    if isinstance(value, dict | list | tuple):
        return any(map(_has_text, value))
    return isinstance(value, str) and bool(value.strip())


def _is_switch(value: Any, template: str) -> bool:
    """Whether a text is a command that the template consumes, such as `/no_think`."""
    text = str(value).strip()
    return not text[0].isalnum() and len(text) > 3 and text in template
