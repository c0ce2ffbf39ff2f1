"""Remember what recent words became."""

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

_LONGEST_WORD = 256
_ENTRY_BYTES = 160
"""A slot of the table and the headers of a string and a tuple."""


class WordCache(dict[str, Value]):
    """`cache[word]` is `compute(word)`. A full cache starts again from nothing.

    `size` is in bytes, and so is what `weigh` says of a value. Threads need no lock: a race can
    only compute a word twice or miscount one entry.
    """

    def __init__(
        self, compute: Callable[[str], Value], weigh: Callable[[Value], int], size: int
    ) -> None:
        self._compute = compute
        self._weigh = weigh
        self._size = size
        self._used = 0

    def __missing__(self, word: str) -> Value:
        value = self._compute(word)
        cost = _ENTRY_BYTES + 2 * len(word) + self._weigh(value)
        if len(word) <= _LONGEST_WORD and cost <= self._size:
            self._used += cost
            if self._used > self._size:
                self.clear()
                self._used = cost
            self[word] = value
        return value
