"""From a path, a folder, a Hub id or bytes to a Tokenizer."""

from tokkit.loading.load import load

__all__ = ["load"]
