"""Recognise the patterns that kernel/common_split.hpp has a faster way to run."""

from itertools import product

_NARROW = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_WIDE = r"%s|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_CONTRACTIONS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
    r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])",
)
_NUMBERS = {r"\p{N}": 1, r"\p{N}{1,3}": 3}

COMMON_PATTERNS = {_NARROW: 0} | {
    _WIDE % (contraction, number): _NUMBERS[number]
    for contraction, number in product(_CONTRACTIONS, _NUMBERS)
}
"""Each pattern's `digits`, as the kernel takes it."""


def common_digits(pattern: str) -> int | None:
    """The `digits` of a common pattern, whose line ends may be written out, or None."""
    return COMMON_PATTERNS.get(pattern.replace("\r", r"\r").replace("\n", r"\n"))
