"""The loop of BPE: merge the neighbours of lowest rank, the leftmost on a tie, while any can."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from itertools import pairwise, repeat
from operator import add
from typing import TypeAlias

Rank: TypeAlias = Callable[[tuple[str, str], int], int]
"""Gives a pair's rank or, like `dict.get`, its second argument."""

_NEVER = (1 << 30) - 1
_POSITION_BITS = 40
_POSITION = (1 << _POSITION_BITS) - 1


def merge_short(word: str, rank: Rank) -> list[str]:
    """What a word's characters merge into. Quadratic, yet the quicker on a few dozen."""
    symbols = list(word)
    ranks = [*map(rank, pairwise(symbols), repeat(_NEVER)), _NEVER]
    while (best := min(ranks)) != _NEVER:
        left = ranks.index(best)
        merged = symbols[left] = symbols[left] + symbols.pop(left + 1)
        del ranks[left]
        if left + 1 < len(symbols):
            ranks[left] = rank((merged, symbols[left + 1]), _NEVER)
        if left:
            ranks[left - 1] = rank((symbols[left - 1], merged), _NEVER)
    return symbols


def merge(
    symbols: list[str], rank: Rank, join: Callable[[str, str], str] = add
) -> Iterator[tuple[str, int, int]]:
    """Each symbol that is left, with the range of the given ones that it was made from.

    The symbols form a linked list, and each pair waits in a heap as one number: its rank, then
    its position. A merge changes only the two pairs beside it, so the whole takes O(n log n).
    """
    size = len(symbols)
    before = list(range(-1, size))
    after = list(range(1, size + 1))
    ranks = [*map(rank, pairwise(symbols), repeat(_NEVER)), _NEVER]
    heap = [found << _POSITION_BITS | left for left, found in enumerate(ranks) if found != _NEVER]
    heapify(heap)
    while heap:
        entry = heappop(heap)
        left = entry & _POSITION
        if ranks[left] != entry >> _POSITION_BITS:
            continue  # An earlier merge took one of the two.
        right = after[left]
        merged = symbols[left] = join(symbols[left], symbols[right])
        ranks[left] = ranks[right] = _NEVER
        following = after[left] = after[right]
        before[following] = left
        if following < size:
            found = ranks[left] = rank((merged, symbols[following]), _NEVER)
            if found != _NEVER:
                heappush(heap, found << _POSITION_BITS | left)
        if (previous := before[left]) >= 0:
            found = ranks[previous] = rank((symbols[previous], merged), _NEVER)
            if found != _NEVER:
                heappush(heap, found << _POSITION_BITS | previous)
    start = 0
    while start < size:
        yield symbols[start], start, after[start]
        start = after[start]
