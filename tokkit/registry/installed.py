"""The installed entry points of the group `tokkit`.

`importlib.metadata` brings in `email`, `zipfile` and `socket`, which take as long to import as a
small tokenizer takes to load. So plain folders are read here, and it is asked only about the rest.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache, reduce
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

_GROUP = "tokkit"


class EntryPoint(NamedTuple):
    name: str
    value: str
    """`module` or `module:attribute`."""
    distribution: str | None
    version: str | None

    def load(self) -> object:
        module, _, attributes = self.value.partition("[")[0].partition(":")
        return reduce(getattr, attributes.replace(".", " ").split(), import_module(module.strip()))


@cache
def entry_points() -> list[EntryPoint]:
    """What `importlib.metadata` would find. Of two copies of a distribution, the first counts."""
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_distributions")]
    try:
        packed = any(path.is_file() or path.suffix == ".egg" for path in map(Path, sys.path))
    except OSError:
        packed = True
    if packed or finders != [PathFinder]:
        return list(_from_importlib())
    return [point for record in _records() for point in _from_record(record)]


def _from_importlib() -> Iterator[EntryPoint]:
    from importlib import metadata

    for point in metadata.entry_points(group=_GROUP):
        about = (point.dist.name, point.dist.version) if point.dist else (None, None)
        yield EntryPoint(point.name, point.value, *about)


def _records() -> list[Path]:
    """The metadata folder of each distribution."""
    records: dict[str, Path] = {}
    for folder in sys.path:
        try:
            children = list(Path(folder).iterdir())
        except OSError:
            continue
        for child in children:
            stem, _, kind = child.name.lower().rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name = re.sub(r"[_.]+", "_", stem.partition("-")[0])
                records.setdefault(name, child)
    return list(records.values())


def _from_record(record: Path) -> Iterator[EntryPoint]:
    text = _read(record / "entry_points.txt")
    if _GROUP not in text:
        return
    about = _read(record / "METADATA") or _read(record / "PKG-INFO")
    distribution, version = _field(about, "Name"), _field(about, "Version")
    group = None
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line.strip("[]")
        elif group == _GROUP and line and not line.startswith("#"):
            name, _, value = line.partition("=")
            yield EntryPoint(name.strip(), value.strip(), distribution, version)


def _field(metadata: str, name: str) -> str | None:
    found = re.search(rf"(?im)^{name}:(.*)", metadata.partition("\n\n")[0])
    return found[1].strip() if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
