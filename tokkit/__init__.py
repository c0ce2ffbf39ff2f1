"""Open any LLM tokenizer file and get exactly its reference's ids."""

from tokkit.errors import TokkitError, TokkitWarning
from tokkit.hookspecs import Claim, Family, Format, hookimpl
from tokkit.source import PieceKind, Source
from tokkit.spec import Spec

__all__ = [
    "Claim",
    "Family",
    "Format",
    "PieceKind",
    "Source",
    "Spec",
    "TokkitError",
    "TokkitWarning",
    "hookimpl",
]
