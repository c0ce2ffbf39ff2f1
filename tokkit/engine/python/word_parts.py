"""Cut a word into parts that are encoded alone, and so can be cached.

No token lies across two characters that no spelling has side by side. Both must be pieces too,
since unknown characters fuse, vanish or merge under other names. A cut that is missed costs only
time, so just the common ones are sought: before a space, and between a letter and a sign.
"""

import re
import string
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from typing import TypeAlias

from tokkit.engine.python.characters import none_of, one_of

Cut: TypeAlias = Callable[[str], Iterable[str]]

_SPACES = "▁ Ġ"
"""How vocabularies write a space: as a marker, as itself, and in the byte-level alphabet."""
_LETTERS = frozenset(string.ascii_letters)
_SIGNS = frozenset(string.digits + string.punctuation)
_LISTED = 1 << 16
"""Characters up to which a word's parts are found all at once, which is quicker."""


def uncut(word: str) -> list[str]:
    return [word]


def build_cut(pieces: Collection[str], spellings: Iterable[str], *, lines: bool = False) -> Cut:
    """`spellings` are all that a token can span. With `lines`, a line break is a part too."""
    if not (space := next((space for space in _SPACES if space in pieces), None)):
        return uncut
    spelt = "\0".join(spellings)
    before_spaces = re.findall(f"(?s).(?={space})", spelt)
    safe = {piece for piece in pieces if len(piece) == 1}.difference(before_spaces)
    letters = _LETTERS & safe
    letter = one_of(letters)
    beside_letters = re.findall(f"{one_of(_SIGNS)}(?:(?={letter})|(?<={letter}.))", spelt)
    signs = (_SIGNS & safe).difference(beside_letters)
    stretch = none_of([space, "\n"] if lines else [space]) + "*+"
    # A part is letters or signs that end at a cut, or else all up to the next safe space.
    parts = [
        f"{space}?{letter}++(?={one_of({space, *signs})})",
        f"{space}?{one_of(signs)}++(?={one_of({space, *letters})})",
        *(["\n"] if lines else []),
        f".{stretch}(?:(?<!{one_of(safe)}){space}{stretch})*+",
    ]
    pattern = re.compile("|".join(parts), re.DOTALL)

    def cut(word: str) -> Iterable[str]:
        if len(word) <= _LISTED:
            return pattern.findall(word)
        return map(itemgetter(0), pattern.finditer(word))

    return cut
