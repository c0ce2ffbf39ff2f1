"""What the built-in plugins are made of, for any plugin to use. It is not a plugin itself."""

from tokkit_plugins.toolkit import (
    byte_level,
    classes,
    conventions,
    gguf,
    gguf_bpe,
    patterns,
    renumbering,
    search,
)

__all__ = [
    "byte_level",
    "classes",
    "conventions",
    "gguf",
    "gguf_bpe",
    "patterns",
    "renumbering",
    "search",
]
