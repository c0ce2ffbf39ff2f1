"""A chat format that is a Python function instead of a Jinja template."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tokkit.spec.functions import PythonStage


class ChatPiece(NamedTuple):
    """A stretch of a prompt, as a `PythonChatFormat` writes it.

    Attributes:
        text: What to write.
        marker: The text is that of an added token, such as `[INST]`. Any other piece never
            becomes a control token, whatever it spells.
        message: The index of the message that the piece belongs to. For an assistant's message,
            set it on exactly what the model generates, which becomes its mask.
    """

    text: str
    marker: bool = False
    message: int | None = None


class PythonChatFormat(PythonStage):
    """Write a chat's prompt with a function, as Mistral's and DeepSeek's own code does."""

    function: Callable[..., Iterable[ChatPiece]]
    """Takes the messages, and the keywords `tools`, `documents`, `add_generation_prompt` and
    `variables`. Gives the prompt's pieces in order."""
