"""Guess where each character of a rewritten text came from, when only the two texts are known."""

from collections.abc import Iterator

_WINDOW = 64
"""How far ahead to look for agreement. Bounding it keeps the work linear."""
_NEAR = 4
_ANCHOR = 3
"""Characters that must agree beyond `_NEAR`, where one alone would often agree by chance."""


def diff(old: str, new: str) -> Iterator[tuple[int, int]]:
    """For each character of `new`, a span of `old`. The spans never go backwards."""
    old, new = _folded(old), _folded(new)
    here = there = 0
    while there < len(new):
        if here < len(old) and old[here] == new[there]:
            removed = added = 1
        else:
            removed, added = _difference(old[here : here + _WINDOW], new[there : there + _WINDOW])
        for index in range(added):
            start = min(here + index * removed // added, len(old) - 1)
            yield start, max(here + (index + 1) * removed // added, start + 1)
        here += removed
        there += added


def _difference(old: str, new: str) -> tuple[int, int]:
    """How many characters to skip in each text, as few as possible, before they agree again."""
    options = []
    for added in range(len(new)):
        near = old.find(new[added], 0, _NEAR) if added < _NEAR else -1
        removed = near if near >= 0 else old.find(new[added : added + _ANCHOR])
        if removed >= 0:
            agree = old[removed : removed + _ANCHOR] == new[added : added + _ANCHOR]
            options.append((max(removed, added) + (0 if agree else _NEAR), removed, added))
        if options and min(options)[0] <= added:
            break
    if options:
        return min(options)[1:]
    return (len(old), len(new)) if len(new) < _WINDOW else (min(len(old), _NEAR), _NEAR)


def _folded(text: str) -> str:
    """Lowercase, character for character, since a change of case moves nothing."""
    return text.replace("İ", "i").lower()
