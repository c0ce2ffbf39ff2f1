"""Finding what a template left out of a prompt, so that nothing is lost in silence."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from tokkit.chat.messages import Message, is_reply
from tokkit.chat.prompts import RESULTS, Prompt, Source
from tokkit.chat.templates import traced
from tokkit.errors import TokkitError

_TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_ ]+\]")


def is_plainly_whole(prompt: Prompt, template: str) -> bool:
    """Whether an untraced prompt shows every text and call, in order. If not, tracing decides."""
    request, position = prompt.request, 0
    if prompt.left_out or request.moved:
        return False
    if request.tools and not _shows_description(prompt, request.tools[-1], template):
        return False
    for value in (value for message in request.messages for value in _texts(message)):
        if not isinstance(value, str):
            return False
        if value := value.strip():
            # A text that the template has too may stand in the prompt for another reason.
            if value in template or (position := prompt.text.find(value, position)) < 0:
                return False
            position += len(value)
    return True


def _shows_description(prompt: Prompt, tool: Any, template: str) -> bool:
    """Whether the prompt has a tool's description, and no message could have put it there."""
    function = tool.get("function", tool)
    text = function.get("description") if isinstance(function, dict) else None
    words = re.split(r"[^\w ]", str(text or ""), maxsplit=1)[0]  # JSON may escape what follows.
    in_messages = repr(prompt.request.messages).count(words)
    return words not in template and prompt.text.count(words) > in_messages


def _texts(message: Message) -> Iterator[Any]:
    """A message's content and the names that it calls. None stands for what is less simple."""
    content, calls = message.get("content") or "", message.get("tool_calls", [])
    if not isinstance(calls, list) or message.keys() & {*RESULTS, "function", "blocks", "text"}:
        yield None
        return
    for part in content if isinstance(content, list) else [content]:
        yield part.get("text") if isinstance(part, dict) else part
    for call in calls:
        function = call.get("function") if isinstance(call, dict) else None
        yield function.get("name") if isinstance(function, dict) else None


def check_objects(prompt: Prompt) -> None:
    """Refuse a prompt that holds the stand-in for an object without a JSON value."""
    for _, _, origin in prompt.runs:
        index, field, value = prompt.source_of(origin)
        if field == "opaque":
            place = "The chat's other input" if index is None else f"messages[{index}]"
            raise TokkitError(
                f"{place} holds an object of type {value[1:-1]}, which the chat template would "
                "print. Turn it into text first."
            )


def dropped(prompt: Prompt, template: str) -> Iterator[str]:
    """The tools, documents, texts and calls of which nothing is in the prompt, in words."""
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


def answered_early(prompt: Prompt) -> int | None:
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
