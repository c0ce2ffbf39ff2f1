"""From a path, a folder, a Hub id or bytes to a Tokenizer."""

from tokkit.loading.load import load
from tokkit.loading.reading import read_source

__all__ = ["load", "read_source"]
