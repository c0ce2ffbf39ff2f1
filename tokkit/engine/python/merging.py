"""The loop of BPE: merge the neighbours of lowest rank, the leftmost on a tie, while any can."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from heapq import heapify, heappop, heappush
from itertools import chain, pairwise, repeat
from operator import add
from typing import TypeAlias

Rank: TypeAlias = Callable[[tuple[str, str], int], int]
"""Gives a pair's rank or, like `dict.get`, its second argument."""

Join: TypeAlias = Callable[[str, str], str]
Merged: TypeAlias = tuple[str, int]
"""A symbol, and how many of the given ones it was made from."""

_WINDOW = 4096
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


def merge(symbols: str | tuple[str, ...], rank: Rank, join: Join = add) -> Iterator[Merged]:
    """The symbols that are left. A long word is merged a window at a time, to save memory.

    Symbols are a word's result if each two neighbours are the result of their own stretch: the
    first merge across two of them would happen in that stretch alone too. Within a window that
    holds already, so only the joints are tested. A window's last symbols would often fail, and
    are left to the next. After a failure, a window of twice the width takes over from the last.
    """
    if len(symbols) <= _WINDOW:
        return _merge_whole(symbols, rank, join)
    shared: dict[Merged, Merged] = {}

    @lru_cache(maxsize=64)
    def merge_window(window: Sequence[str], wanted: int) -> tuple[list[Merged], int]:
        """The symbols that begin in the first `wanted` places, and where they end."""
        kept, end = [], 0
        for merged in _merge_whole(window, rank, join):
            if end >= wanted:
                break
            kept.append(shared.setdefault(merged, merged))
            end += merged[1]
        return kept, end

    def fit(left: Merged, joint: int, right: Merged) -> bool:
        return next(_merge_whole(symbols[joint - left[1] : joint + right[1]], rank, join)) == left

    blocks: list[list[Merged]] = []
    starts, width = [0], _WINDOW
    while (start := starts[-1]) < len(symbols):
        block, size = merge_window(symbols[start : start + width], width - width // 16)
        if not blocks or fit(blocks[-1][-1], start, block[0]):
            blocks.append(block)
            starts.append(start + size)
        else:
            del blocks[-1], starts[-1]
            width *= 2
    return chain.from_iterable(blocks)


def _merge_whole(given: Sequence[str], rank: Rank, join: Join) -> Iterator[Merged]:
    """Like `merge`, with some 200 bytes for each symbol.

    The symbols form a linked list, and each pair waits in a heap as one number: its rank, then
    its position. A merge changes only the two pairs beside it, so the whole takes O(n log n).
    """
    symbols, size = list(given), len(given)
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
        yield symbols[start], after[start] - start
        start = after[start]
