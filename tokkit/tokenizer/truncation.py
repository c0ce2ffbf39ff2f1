"""Find how much of a text fits a budget of tokens, without encoding all of it."""

from bisect import bisect_right
from collections.abc import Callable

_CHARACTERS_PER_TOKEN = 4
_LOOK_AHEAD = 64


def fitting_length(length: int, budget: int, count: Callable[[int], int]) -> int:
    """The length of a prefix that fits, given the `count` of tokens in each length of prefix.

    The empty prefix must fit. A count can fall as a word is completed, so a prefix that is too
    long does not prove that all longer ones are: the search goes on while one of the next
    `_LOOK_AHEAD` prefixes fits.
    """
    fits, step = 0, max(budget, 1) * _CHARACTERS_PER_TOKEN
    while fits < length:
        probe = min(fits + step, length)
        if count(probe) <= budget:
            fits, step = probe, step * 2
            continue
        probe = bisect_right(range(length), budget, fits + 1, probe, key=count)
        fits = probe - 1
        further = _further_fit(probe, min(probe + _LOOK_AHEAD, length), budget, count)
        if further is None:
            break
        fits, step = further, 1
    return fits


def _further_fit(start: int, end: int, budget: int, count: Callable[[int], int]) -> int | None:
    for length in range(start + 1, end + 1):
        excess = count(length) - budget
        if excess <= 0:
            return length
        # Completing a word saves a few tokens at most.
        if excess > 3:
            break
    return None
