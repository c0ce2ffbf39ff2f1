"""The sets of characters that `\\p{...}` names."""

from functools import cache

from tokkit.errors import TokkitError
from tokkit.unicode.sets import Ranges, union
from tokkit.unicode.tables import check_version, loose, read_names, read_ranges

# The files in which to look for a name, by what stands before its `=`.
_FILES = {
    "": ("categories", "properties", "scripts"),
    "gc": ("categories",),
    "generalcategory": ("categories",),
    "sc": ("scripts",),
    "script": ("scripts",),
}
_WORD = ("Alphabetic", "M", "Nd", "Pc", "Join_Control")


def ranges(name: str, version: str) -> Ranges:
    """The characters of a general category, binary property or script: `Lu`, `Emoji`, `sc=Hani`."""
    check_version(version)
    kind, _, value = loose(name).replace(":", "=").rpartition("=")
    for file in _FILES.get(kind, ()):
        names = read_names(file)
        if table := names.get(value) or names.get(value.removeprefix("is")):
            return _table(file, table, version)
    raise TokkitError(
        f"unknown Unicode property {name!r}. Use a general category (Lu), a script (Han) or a "
        "common binary property (White_Space), or spell out the ranges."
    )


@cache
def scripts(version: str) -> dict[str, Ranges]:
    """The characters of each script, by its long name. Those of no script are left out."""
    names = sorted(set(read_names("scripts").values()) - {"Unknown"})
    return {name: found for name in names if (found := _table("scripts", name, version))}


@cache
def word_characters(version: str) -> Ranges:
    """`\\w` as UTS #18 defines it."""
    return union(*(ranges(name, version) for name in _WORD))


_table = cache(read_ranges)
