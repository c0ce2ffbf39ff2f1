"""The `Tokenizer`, and the results that its methods return."""

from tokkit.tokenizer.tokenizer import Tokenizer, usable_cores

__all__ = ["Tokenizer", "usable_cores"]
