"""Reads the files in data/, which scripts/make_unicode_tables.py writes.

A file is a series of tables. Each is a line `@name version` and then a set of words. One version
is given whole. For the others, the words are those to add to, or remove from, a neighbour's.
"""

from functools import cache
from pathlib import Path

from tokkit.errors import TokkitError
from tokkit.unicode.sets import Ranges

NEIGHBOURS = {"8.0": "9.0", "9.0": "15.1", "15.1": "16.0", "16.0": None, "17.0": "16.0"}
VERSIONS = tuple(NEIGHBOURS)
DATA = Path(__file__).with_name("data")


def check_version(version: str) -> None:
    if version not in VERSIONS:
        raise TokkitError(
            f"there are no tables for Unicode {version!r}. Use one of {', '.join(VERSIONS)}."
        )


def read_ranges(file: str, name: str, version: str) -> Ranges:
    """A table whose words are the code points at which a set begins or ceases."""
    edges = sorted([int(word, 16) for word in _words(file, name, version)])
    return tuple(zip(edges[::2], [edge - 1 for edge in edges[1::2]], strict=True))


def read_numbers(file: str, name: str, version: str) -> dict[int, int]:
    """A table whose words are `code:number`."""
    numbers = [int(part, 16) for part in ":".join(_words(file, name, version)).split(":")]
    return dict(zip(numbers[::2], numbers[1::2], strict=True))


def read_strings(file: str, name: str, version: str) -> dict[int, str]:
    """A table whose words are `code:code:...`, a character and the string that it maps to."""
    rows = (word.split(":") for word in _words(file, name, version))
    return {int(row[0], 16): "".join([chr(int(code, 16)) for code in row[1:]]) for row in rows}


@cache
def read_names(file: str) -> dict[str, str]:
    """The name of each table in a file, under each of its aliases in `loose` form."""
    return dict(word.split(":") for word in _words(file, "names", "16.0"))


def loose(name: str) -> str:
    """A name without what UAX #44 ignores in matching: case, spaces, hyphens and underscores."""
    return name.lower().replace(" ", "").replace("-", "").replace("_", "")


def _words(file: str, name: str, version: str) -> list[str]:
    check_version(version)
    text = _text(file)
    heading = f"@{name} {version}\n"
    start = text.find(heading)
    words = text[start + len(heading) : text.index("@", start + 1)].split() if start >= 0 else []
    if neighbour := NEIGHBOURS[version]:
        inherited, changed = _words(file, name, neighbour), set(words)
        kept = [word for word in inherited if word not in changed]
        return kept + sorted(changed.difference(inherited))
    return words


@cache
def _text(file: str) -> str:
    return (DATA / f"{file}.txt").read_text(encoding="utf-8") + "@"
