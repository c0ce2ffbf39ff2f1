"""The plugin API: two hooks, and the data that they return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, BinaryIO

import pluggy

from tokkit.frozen import Frozen
from tokkit.spec import Spec
from tokkit.spec.source import Source

API_VERSION = 1
"""The version of this API. A plugin states the one it was written for as `TOKKIT_API_VERSION`."""

hookspec = pluggy.HookspecMarker("tokkit")
hookimpl = pluggy.HookimplMarker("tokkit")
"""The decorator that marks a plugin's `tokkit_formats` and `tokkit_families`."""


class Format(Frozen):
    """A kind of file. `load` puts the file's name in front of any `TokkitError` from here."""

    name: str
    matches: Callable[[BinaryIO], bool]
    """Says, from as little of the content as will do, whether a file is of this format."""
    read: Callable[[BinaryIO], Source]
    """Like `matches`, it gets a seekable file that stands at its start."""
    write: Callable[[Spec], bytes] | None = None
    """Does the best that the format allows. tokkit reads the result back to see what was lost."""
    suffixes: Sequence[str] = ()
    """The endings that choose this format when writing. Reading never looks at them."""
    filenames: Sequence[str] = ()
    """The names, with `*` for any text, under which to look for it in a folder or on the Hub."""
    companions: Mapping[str, Callable[[Source, BinaryIO], Source]] = field(default_factory=dict)
    """Files that must lie beside it, by name, each with a reader that completes the Source."""
    needs_config: bool = False
    """It says too little alone, so its folder's settings count even when it is loaded by name."""
    needs_pattern: bool = False
    """It holds no split pattern and no control tokens, so a written file is checked with the
    `pattern` and `special_tokens` that its user will pass."""

    def __post_init__(self) -> None:
        _require_lists(self, "suffixes", "filenames")


class Claim(Frozen):
    """A family's bid for a Source. The most specific one wins."""

    reason: str
    """For the user: `tokenizer.ggml.pre is 'llama-bpe'`."""
    specificity: int = 100
    """The built-in families bid 10 for a whole kind of tokenizer and 50 for one they recognise."""

    def __post_init__(self) -> None:
        if not isinstance(self.specificity, int):
            raise TypeError(f"specificity must be an int, not {self.specificity!r}")


class Family(Frozen):
    """What a group of models means by its files."""

    name: str
    claim: Callable[[Source], Claim | None]
    """Is asked about every file of every format, and gives None for those of other families."""
    build: Callable[[Source], Spec]
    """Gets a file that it has claimed, or one for which it was named."""
    base: str | None = None
    """A family that builds the file first. `build` then finds that Spec in `source.spec`, and
    changes only what differs."""
    gguf_pre: str | None = None
    """The `tokenizer.ggml.pre` name under which llama.cpp splits as this family does."""
    other_gguf_pres: Sequence[str] = ()
    """The other names that it claims. A written GGUF gets the one that splits most alike."""
    functions: Sequence[Callable[[str], Any]] = ()
    """The functions of its Python stages. A saved tokkit.json can name these and no others."""

    def __post_init__(self) -> None:
        _require_lists(self, "other_gguf_pres")


def _require_lists(part: Format | Family, *fields: str) -> None:
    """A str passes for a sequence of them, and the `*` of `"*.x"` would then match every file."""
    for name in fields:
        if isinstance(value := getattr(part, name), str):
            raise TypeError(f"{name} must be a list: write [{value!r}]")


@hookspec
def tokkit_formats() -> Iterable[Format]:  # type: ignore[empty-body]
    """The file formats that this plugin brings."""


@hookspec
def tokkit_families() -> Iterable[Family]:  # type: ignore[empty-body]
    """The tokenizer families that this plugin brings."""
