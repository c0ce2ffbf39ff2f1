"""Ids back to text."""

from tokkit.decoding.decoder import Detokenizer, Incremental

__all__ = ["Detokenizer", "Incremental"]
