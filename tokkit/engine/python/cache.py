"""Remember the ids of recent words."""

from collections.abc import Sequence

from tokkit.engine.interface import EncodeWord

_LONGEST_WORD = 256
_ENTRY_BYTES = 160
"""A slot of the table and the headers of a string and a tuple."""


class WordCache(dict[str, Sequence[int]]):
    """`cache[word]` is `encode(word)`. A full cache starts again from nothing.

    Threads need no lock: a race can only encode a word twice or miscount one entry.
    """

    def __init__(self, encode: EncodeWord, size: int) -> None:
        self._encode = encode
        self._size = size
        self._used = 0

    def __missing__(self, word: str) -> Sequence[int]:
        ids = self._encode(word)
        cost = _ENTRY_BYTES + 2 * len(word) + 8 * len(ids)
        if len(word) <= _LONGEST_WORD and cost <= self._size:
            self._used += cost
            if self._used > self._size:
                self.clear()
                self._used = cost
            self[word] = tuple(ids)
        return ids
