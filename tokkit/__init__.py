"""Open any LLM tokenizer file and get exactly its reference's ids."""

from tokkit.errors import TokkitError, TokkitWarning
from tokkit.hookspecs import API_VERSION, Claim, Family, Format, hookimpl
from tokkit.loading import load
from tokkit.registry import Plugin, list_plugins
from tokkit.source import PieceKind, Source
from tokkit.spec import Spec
from tokkit.streaming import Stream
from tokkit.tokenizer import Tokenizer

__all__ = [
    "API_VERSION",
    "Claim",
    "Family",
    "Format",
    "PieceKind",
    "Plugin",
    "Source",
    "Spec",
    "Stream",
    "Tokenizer",
    "TokkitError",
    "TokkitWarning",
    "hookimpl",
    "list_plugins",
    "load",
]
