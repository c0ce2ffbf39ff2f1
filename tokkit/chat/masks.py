"""Which characters of a prompt the assistant wrote."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from tokkit.chat.messages import ChatRequest
from tokkit.chat.templates import traced
from tokkit.errors import TokkitError


def generated(prompt: str) -> bytes:
    """A 1 for each character that the template wrote inside `{% generation %}`."""
    return _having(traced.GENERATED, prompt)


def inferred(
    request: ChatRequest, prompt: str, render: Callable[..., str], stops: Iterable[str]
) -> bytes:
    """A 1 for each character that a model would have had to generate, for any template."""
    marks, foreign = bytearray(len(prompt)), _having(traced.FOREIGN, prompt)
    stops = [stop for stop in stops if stop in prompt]
    for index, message in enumerate(request.messages):
        if is_reply(message):
            reply = _Reply(request, index, traced.plain(prompt), render)
            start = reply.start()
            end = reply.end(start, stops)
            if end <= start or 1 in foreign[start:end]:
                raise _no_mask(f"the template does not keep messages[{index}] apart from the rest")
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


@dataclass(frozen=True)
class _Reply:
    """One of the assistant's messages, to be found in the whole conversation's prompt."""

    request: ChatRequest
    index: int
    prompt: str
    render: Callable[..., str]

    def start(self) -> int:
        """Where the generation prompt for the messages before it ends."""
        before, history = self._after_history([], True), self._after_history([], False)
        if before == history:
            # That is right only if nothing, such as a header, stands before a plain reply.
            probe = self._after_history([{"role": "assistant", "content": "."}], False)
            if probe[len(before) : _having(traced.REPLY, probe).find(1)].strip():
                raise _no_mask("the template has no generation prompt")
        if self.prompt.startswith(before):
            return len(before)
        # A generation prompt may go on to open the reasoning, which this reply leaves out.
        start = self._own_characters().find(1)
        if start <= len(history) or not before.startswith(self.prompt[:start].rstrip()):
            raise _no_mask(f"messages[{self.index}] does not follow the generation prompt")
        return start

    def end(self, start: int, stops: list[str]) -> int:
        """After the stop token that follows its content, or else where its turn ends."""
        turn = self._after_history([self.request.messages[self.index]], False)
        content_end = _having(traced.REPLY, turn).rfind(1) + 1 or start
        ends = [at + len(stop) for stop in stops if (at := turn.find(stop, content_end)) >= 0]
        end = min(ends, default=len(turn))
        if self.prompt.startswith(turn[:end]):
            return end
        # Many templates write a reply another way once it is no longer the last, without its
        # reasoning. It is still the same reply if it ends the same way.
        closing = turn[content_end:end]
        content_end = self._own_characters().rfind(1) + 1
        if content_end <= start or not self.prompt.startswith(closing, content_end):
            raise _no_mask(f"messages[{self.index}] ends differently when others follow")
        return content_end + len(closing)

    def _after_history(self, more: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        part = replace(
            self.request,
            messages=self.request.messages[: self.index] + more,
            add_generation_prompt=add_generation_prompt,
        )
        try:
            return self.render(part, tracing=bool(more), reply=self.index)
        except TokkitError as error:
            raise _no_mask(f"the template rejects the messages up to [{self.index}]") from error

    def _own_characters(self) -> bytes:
        return _having(traced.REPLY, self.render(self.request, tracing=True, reply=self.index))


def _having(flag: int, text: str) -> bytes:
    return traced.origins_of(text).translate(bytes(bool(one & flag) for one in range(256)))


def _no_mask(why: str) -> TokkitError:
    return TokkitError(
        f"Cannot make an assistant mask: {why}. Pass a template that puts "
        "{% generation %} and {% endgeneration %} around each reply."
    )
