"""Where a long document can be cut, so that its parts give the ids of the whole."""

import re
from functools import partial
from itertools import islice

from tokkit.limits import MAX_TOKEN_LENGTH
from tokkit.spec import PythonNormalizer, PythonSplitter, Spec, Unigram
from tokkit.tokenizer import Tokenizer

CONTEXT = MAX_TOKEN_LENGTH + 100
"""The characters before a cut with which the next part is encoded. Their ids are dropped."""

_SHORTEST = 1 << 17
_WORD_ENDS = (r"(?<=[^\W\d])[ \n]", r"(?<=\w)\W")
_TRIES = 8


def safe_cut(tok: Tokenizer, text: str, parse_special: bool) -> int:
    """A word's end in the middle of the text that no token crosses or looks across, or else 0."""
    if len(text) < _SHORTEST or not _is_local(tok.spec):
        return 0
    encode = partial(tok.encode, add_bos=False, add_eos=False, parse_special=parse_special)

    def ids_after(start: int, cut: int) -> list[int] | None:
        before, both = encode(text[start:cut]), encode(text[start : cut + CONTEXT])
        return both[len(before) :] if both[: len(before)] == before else None

    for word_end in map(re.compile, _WORD_ENDS):
        for found in islice(word_end.finditer(text, len(text) // 2, len(text) - CONTEXT), _TRIES):
            cut = found.start()
            # A splitter that counts characters would give other ids from another start.
            one, other = ids_after(cut - CONTEXT, cut), ids_after(cut - CONTEXT - 1, cut)
            if one and one == other:
                return cut
    return 0


def _is_local(spec: Spec) -> bool:
    """Whether a token depends only on the text near it.

    A function may look anywhere. Unigram without a splitter sums scores over the whole text, and
    the rounding of that sum decides its near-ties.
    """
    stages = (*spec.normalizers, *spec.splitters)
    if any(isinstance(stage, PythonNormalizer | PythonSplitter) for stage in stages):
        return False
    splits = any(getattr(stage, "split", True) for stage in spec.splitters)
    return splits or not isinstance(spec.model, Unigram)
