"""Case mappings that need no context."""

from functools import cache

from tokkit.unicode.tables import read_numbers, read_strings


@cache
def case_orbits(version: str) -> dict[int, tuple[int, ...]]:
    """All that equals a character under simple case folding, itself included, in order.

    A character that equals only itself is left out.
    """
    members: dict[int, list[int]] = {}
    for code, folded in read_numbers("case", "folding", version).items():
        members.setdefault(folded, [folded]).append(code)
    orbits = [tuple(sorted(codes)) for codes in members.values()]
    return {code: orbit for orbit in orbits for code in orbit}


@cache
def lowercase(version: str, *, simple: bool) -> dict[int, str]:
    """The lower case of each character that has one. A `simple` one is a single character."""
    table = read_strings("case", "lowercase", version)
    return table if simple else table | read_strings("case", "special_lowercase", version)
