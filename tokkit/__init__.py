"""Open any LLM tokenizer file and get exactly its reference's ids."""

from tokkit.errors import TokkitError, TokkitWarning
from tokkit.spec import Spec

__all__ = ["Spec", "TokkitError", "TokkitWarning"]
