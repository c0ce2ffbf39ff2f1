"""Running a plugin's chat format that is a Python function."""

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from tokkit.chat.formats import ChatFormat
from tokkit.chat.messages import ChatRequest, Opaque, is_reply, reasoning_of
from tokkit.chat.prompts import Source, Sources
from tokkit.chat.templates import traced
from tokkit.errors import TokkitError
from tokkit.spec import AddedToken, ChatPiece, PythonChatFormat

_USERS_TEXT = traced.CONTENT | traced.FOREIGN


class FunctionFormat(ChatFormat):
    """The function labels each piece as a marker or with its message, so nothing is traced."""

    marks_generation = True

    def __init__(
        self, stops: frozenset[str], added: Iterable[AddedToken], stage: PythonChatFormat
    ) -> None:
        super().__init__(stops)
        self._stage = stage
        self._added = {token.text for token in added}

    def _write(self, request: ChatRequest, sources: Sources, tracing: bool, marking: bool) -> str:
        messages, parts = request.messages, []
        origins = [
            sources.origin(
                Source(index, "text", message.get("content")),
                traced.CONTENT | traced.GENERATED if is_reply(message) else _USERS_TEXT,
            )
            for index, message in enumerate(messages)
        ]
        for text, is_marker, index in self._pieces(request):
            origin = chr(_USERS_TEXT) if index is None else origins[index]
            if is_marker:  # It is the format's own text, but stays in a reply's mask.
                is_generated = ord(origin) & traced.GENERATED
                origin = chr(ord(origin) & ~traced.CONTENT) if is_generated else "\0"
            parts.append(traced.traced(text, origin * len(text)))
        prompt = traced.concatenate(parts)
        for index, message in enumerate(messages):
            reasoning = reasoning_of(message)
            if isinstance(reasoning, str) and marking and reasoning.strip() not in prompt:
                sources.origin(Source(index, "reasoning", reasoning), traced.CONTENT)
        return prompt

    def _unwritten(self, request: ChatRequest) -> Iterator[str]:
        traits = self.traits(request.variables)
        if request.tools and not traits.writes_tools:
            yield "the tools"
        if request.documents and not traits.writes_documents:
            yield "the documents"
        for index, message in enumerate(request.messages):
            if message.get("tool_calls") and traits.call_form is None:
                yield f"a tool call of messages[{index}]"

    def _pieces(self, request: ChatRequest) -> list[ChatPiece]:
        try:
            pieces = list(
                self._stage.call(
                    _copied(request.messages),
                    tools=_copied(request.tools),
                    documents=_copied(request.documents),
                    add_generation_prompt=request.add_generation_prompt,
                    variables=_copied(request.variables),
                )
            )
        except TokkitError:
            raise
        except Exception as error:
            raise TokkitError(
                f"The chat format rejects this conversation: {type(error).__name__}: {error}"
            ) from error
        for piece in pieces:
            if not isinstance(piece, ChatPiece) or not isinstance(piece.text, str):
                problem = "is not a ChatPiece with a str as its text"
            elif piece.marker and piece.text not in self._added:
                problem = "is a marker, but no added token has its text"
            elif piece.message is not None and piece.message not in range(len(request.messages)):
                problem = "names a message that the chat does not have"
            else:
                continue
            raise TokkitError(f"The chat format gave {piece!r:.120}, which {problem}.")
        return pieces


class _Unprintable(Opaque):
    def __repr__(self) -> NoReturn:
        raise TokkitError(
            f"The chat holds an object of type {self.type_name}, which the chat format would "
            "print. Turn it into text first."
        )


def _copied(value: Any) -> Any:
    """A copy that the function is free to change."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(item) for item in value]
    return _Unprintable(value.type_name) if isinstance(value, Opaque) else value
