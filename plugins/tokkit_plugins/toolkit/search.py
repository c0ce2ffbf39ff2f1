"""Finding a few pieces, or kinds of piece, in a whole vocabulary."""

from collections.abc import Iterable, Sequence

__all__ = ["positions"]

_BLOCK = 512


def positions(values: Sequence[object], wanted: Iterable[object]) -> list[int]:
    """The indices of the wanted values, in order."""
    sought = frozenset(wanted)
    found: list[int] = []
    for start in range(0, len(values), _BLOCK):
        # Most blocks hold none, and ruling one out is several times faster than a loop over it.
        if not sought.isdisjoint(block := values[start : start + _BLOCK]):
            found += [at for at, value in enumerate(block, start) if value in sought]
    return found
