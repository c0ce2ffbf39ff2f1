"""tokkit.json, tokkit's own format: a whole Spec, with nothing lost."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, BinaryIO, NoReturn

from tokkit.errors import TokkitError
from tokkit.formats.text import head, read_text
from tokkit.frozen import Frozen
from tokkit.hookspecs import Family, Format
from tokkit.spec import PythonNormalizer, PythonSplitter, Spec
from tokkit.spec.source import Source

FILENAME = "tokkit.json"
TWIN = "tokenizer.json"
"""The file for other tools that may have been saved with it."""
TWIN_KEY = "tokenizer_json_sha256"


class NamedFunction(Frozen, kw_only=False):
    """Stands in for a Python stage's function until a plugin supplies it. Nothing is imported."""

    name: str

    def __call__(self, text: str) -> NoReturn:
        raise self.refusal()

    def refusal(self) -> TokkitError:
        return TokkitError(
            f"one of its stages is the Python function {self.name!r:.200}, which no plugin offers, "
            "and tokkit runs no code on a file's word. Install the plugin that it was made with, "
            "or pass plugins=[...] with a Family that lists it in `functions`."
        )


def function_name(function: Any) -> str:
    owner = function if hasattr(function, "__qualname__") else type(function)
    return f"{owner.__module__}:{owner.__qualname__}"


def with_functions(spec: Spec, families: Iterable[Family]) -> Spec:
    """The Spec as it was read, with the functions that the families offer under their names."""
    offered = {function_name(each): each for family in families for each in family.functions}

    def restored(stage: Any) -> Any:
        if not isinstance(stage, PythonNormalizer | PythonSplitter):
            return stage
        if not isinstance(named := stage.function, NamedFunction):
            return stage
        if named.name not in offered:
            raise named.refusal()
        return type(stage)(function=offered[named.name])

    return replace(
        spec,
        normalizers=tuple(map(restored, spec.normalizers)),
        splitters=tuple(map(restored, spec.splitters)),
    )


def twin_digest(twin: BinaryIO) -> str:
    """Identifies a tokenizer.json, whatever has become of its line ends."""
    from hashlib import sha256

    return sha256(read_text(twin).strip().encode()).hexdigest()


def recorded_digest(file: BinaryIO) -> str | None:
    """That of the tokenizer.json beside which a tokkit.json was saved, if there was one."""
    pattern = rf'"{TWIN_KEY}"\s*:\s*"([0-9a-f]{{64}})"'
    found = re.search(pattern, head(file)) or re.search(pattern, read_text(file))
    return found[1] if found else None


def is_marked(start: str) -> bool:
    """Whether the start of a file names this format, or its first nested object is the Spec."""
    return re.match(r'\s*\{[^{]*("format"\s*:\s*"tokkit"|"spec"\s*:\s*\{)', start) is not None


def _read(file: BinaryIO) -> Source:
    from tokkit.formats.tokkit_json.codec import read

    return read(file)


def _write(spec: Spec) -> bytes:
    from tokkit.formats.tokkit_json.codec import write

    return write(spec)


FORMAT = Format(
    name="tokkit",
    matches=lambda file: is_marked(head(file)),
    read=_read,
    write=_write,
    suffixes=(FILENAME,),
)
