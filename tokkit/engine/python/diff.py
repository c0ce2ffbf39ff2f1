"""Guess where each character of a rewritten text came from, when only the two texts are known."""

from collections.abc import Iterator
from difflib import SequenceMatcher

_WINDOW = 64
"""How far ahead to look for agreement. Bounding it keeps the work linear."""


def diff(old: str, new: str) -> Iterator[tuple[int, int]]:
    """For each character of `new`, a span of `old`. The spans never go backwards."""
    for start, removed, added in _blocks(_folded(old), _folded(new)):
        if not removed:
            # What is inserted goes with the character before it.
            start, removed = max(start - 1, 0), 1
        for index in range(added):
            first = start + index * removed // added
            yield first, max(start + (index + 1) * removed // added, first + 1)


def _blocks(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """Blocks that correspond: the start in `old`, and the length in each text."""
    here = there = 0
    while there < len(new):
        if old[here : here + 1] == new[there]:
            yield here, 1, 1
            here, there = here + 1, there + 1
            continue
        windows = old[here : here + _WINDOW], new[there : there + _WINDOW]
        for _, start, end, new_start, new_end in SequenceMatcher(None, *windows).get_opcodes():
            # Near a window's end, agreement may be missed only because the window ends.
            if max(start, new_start) > _WINDOW // 2:
                break
            yield here, end - start, new_end - new_start
            here, there = here + end - start, there + new_end - new_start


def _folded(text: str) -> str:
    """Lowercase, character for character, since a change of case moves nothing."""
    return text.replace("İ", "i").lower()
