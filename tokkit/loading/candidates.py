"""Which of a folder's files is its tokenizer."""

import re
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tokkit.errors import TokkitError, TokkitWarning
from tokkit.formats import tokkit_json
from tokkit.formats.tokkit_json import twin
from tokkit.hookspecs import Format
from tokkit.loading.places import Folder, about
from tokkit.registry import Registry

# Files that state more come first. A GGUF comes late, having lost things in conversion.
_FIRST = ("tokenizer.json", "tokenizer.model", "*.model", "*.tiktoken", "vocab.json", "vocab.txt")
_LAST = ("*.gguf", "*.tqm")

# Later parts of a split GGUF, a vision projector, an importance matrix, and hidden files.
_WITHOUT_TOKENIZER = r"-(?!00001)\d{5}-of-\d{5}\.gguf$|mmproj.*\.gguf$|^imatrix.*\.gguf$|^\."


def choose(folder: Folder, registry: Registry, format: Format | None) -> str:
    """The name of the file to load: the first in the documented order, of `format` if given."""
    if format is None and (whole := _current_tokkit_json(folder)):
        return whole
    for names, by_content in _ranked(folder, registry):
        if by_content or format:
            names = [name for name in names if _holds(folder, name, registry, format)]
        # A repository's GGUFs are one model in several sizes. A folder may hold many models.
        if len(names) > 1 and not (folder.remote and names[0].lower().endswith(".gguf")):
            raise TokkitError(
                f"{folder.label()}: {_some(names)} could each be the tokenizer. Name one of them."
            )
        if names:
            return names[0]
    raise TokkitError(
        f"{folder.label()}: no {format.name if format else 'tokenizer'} file here. Looked for "
        f"{', '.join((tokkit_json.FILENAME, *_patterns(registry)))}, and found "
        f"{_some(list(folder.names)) or 'no files'}. Name the model's own folder, or the file."
    )


def find(folder: Folder, name: str) -> str | None:
    """The folder's own spelling of a name, which may differ in case."""
    if name in folder.names:
        return name
    return next((each for each in folder.names if each.lower() == name.lower()), None)


def _current_tokkit_json(folder: Folder) -> str | None:
    """The folder's tokkit.json, unless the tokenizer.json saved with it has been rewritten."""
    name = find(folder, tokkit_json.FILENAME)
    if name is None or (other := find(folder, twin.FILENAME)) is None:
        return name
    with about(folder.label(name)), folder.open(name) as file:
        recorded = twin.recorded_digest(file)
    with about(folder.label(other)), folder.open(other) as file:
        if recorded is None or recorded == twin.digest(file):
            return name
    warnings.warn(
        f"{folder.label(other)} has changed since {name} was saved beside it, and was loaded "
        f"instead. Delete {name}, or load it by name if it is the one you want.",
        TokkitWarning,
        stacklevel=2,
    )
    return None


def _ranked(folder: Folder, registry: Registry) -> Iterator[tuple[list[str], bool]]:
    """Groups of files, best first, each with whether its files need a look at their content."""
    names = [
        name
        for name in folder.names
        if "/" not in name and not re.search(_WITHOUT_TOKENIZER, name.lower())
    ]
    for pattern in (*_patterns(registry), tokkit_json.FILENAME):
        yield [name for name in names if fnmatchcase(name.lower(), pattern.lower())], False
    if not folder.remote:
        yield names, True


def _patterns(registry: Registry) -> list[str]:
    """The names to look for, in the documented order."""

    def declared(last_resort: bool) -> list[str]:
        formats = [each for each in registry.formats if each.last_resort == last_resort]
        return sorted(pattern for each in formats for pattern in each.filenames)

    return [*_FIRST, *declared(False), *_LAST, *declared(True)]


def _holds(folder: Folder, name: str, registry: Registry, wanted: Format | None) -> bool:
    with about(folder.label(name)), folder.open(name) as file:
        if wanted:
            with registry.blaming(wanted):
                return wanted.matches(file)
        found = registry.format_of(file)
    return found is not None and all(find(folder, other) for other in found.companions)


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
