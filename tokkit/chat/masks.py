"""Which characters of a prompt the assistant wrote."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from tokkit.chat import traced
from tokkit.chat.conversation import Conversation
from tokkit.errors import TokkitError


def generated(prompt: str) -> bytes:
    """A 1 for each character that the template wrote inside `{% generation %}`."""
    return _having(traced.GENERATED, prompt)


def inferred(
    conversation: Conversation, prompt: str, render: Callable[..., str], stops: Iterable[str]
) -> bytes:
    """A 1 for each character that a model would have had to generate, for any template.

    A reply starts where the generation prompt for the messages before it ends. It ends with the
    stop token after its content, or else where the conversation up to it ends.
    """
    marks = bytearray(len(prompt))
    render = partial(render, tracing=True)
    stops = [stop for stop in stops if stop in prompt]
    for index, message in enumerate(conversation.messages):
        if is_reply(message):
            start, end = _span(conversation, index, prompt, render, stops)
            marks[start:end] = b"\1" * (end - start)
    return bytes(marks)


def is_reply(message: dict[str, Any]) -> bool:
    return message.get("role") in ("assistant", "model")


def of_tokens(marks: bytes, offsets: Iterable[tuple[int, int]]) -> list[int]:
    """A 1 for each token with a marked character. Empty offsets are those of a trimmed space."""
    mask = [int(1 in marks[min(start, max(end - 1, 0)) : end]) for start, end in offsets]
    if 1 not in mask:
        raise _no_mask("the template writes none of the assistant's text as a reply")
    return mask


def _span(
    conversation: Conversation,
    index: int,
    prompt: str,
    render: Callable[..., str],
    stops: list[str],
) -> tuple[int, int]:
    def first(count: int, *, add_generation_prompt: bool) -> Conversation:
        messages = conversation.messages[:count]
        return replace(conversation, messages=messages, add_generation_prompt=add_generation_prompt)

    try:
        before = render(first(index, add_generation_prompt=True), tracing=False)
        turn = render(first(index + 1, add_generation_prompt=False), reply=index)
    except TokkitError as error:
        raise _no_mask(f"the template rejects the messages up to messages[{index}]") from error
    if not prompt.startswith(before):
        raise _no_mask(f"messages[{index}] does not follow the template's own generation prompt")
    if index and before == render(first(index, add_generation_prompt=False), tracing=False):
        _check_no_header(turn, len(before), index)
    start = len(before)
    content_end = max(_having(traced.REPLY, turn).rfind(1) + 1, start)
    ends = [at + len(stop) for stop in stops if (at := turn.find(stop, content_end)) >= 0]
    end = min(ends, default=len(turn))
    if not prompt.startswith(turn[:end]):
        # Many templates write a reply another way once it is no longer the last, without its
        # reasoning. It is still the same reply if it ends the same way.
        closing = turn[content_end:end]
        content_end = _having(traced.REPLY, render(conversation, reply=index)).rfind(1) + 1
        if content_end <= start or not prompt.startswith(closing, content_end):
            raise _no_mask(f"the template ends messages[{index}] differently when others follow")
        end = content_end + len(closing)
    if end <= start or 1 in _having(traced.FOREIGN, prompt[start:end]):
        raise _no_mask(f"the template does not keep messages[{index}] apart from the others")
    return start, end


def _check_no_header(turn: str, start: int, index: int) -> None:
    """Without a generation prompt, a reply's header cannot be told from its beginning."""
    content_start = _having(traced.REPLY, turn).find(1, start)
    if content_start < 0 or turn[start:content_start].strip():
        raise _no_mask(f"the template has no generation prompt for messages[{index}]")


def _having(flag: int, text: str) -> bytes:
    return traced.origins_of(text).translate(bytes(bool(one & flag) for one in range(256)))


def _no_mask(why: str) -> TokkitError:
    return TokkitError(
        f"Cannot make an assistant mask: {why}. Pass a template that puts "
        "{% generation %} and {% endgeneration %} around each reply."
    )
