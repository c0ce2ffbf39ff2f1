"""A BPE's merges, which are all written `"a b"` or all `["a", "b"]`."""

import re
from collections.abc import Sequence

import msgspec

from tokkit.engine import load_kernel
from tokkit.errors import TokkitError
from tokkit.formats.tokenizer_json.components import typed
from tokkit.formats.vocab import split_merges
from tokkit.spec.merges import PackedMerges, are_plain

_WHAT = "model BPE: merges"


def read_merges(raw: msgspec.Raw) -> Sequence[tuple[str, str]]:
    if (packed := _packed(raw)) is not None:
        return packed
    if re.match(rb'\[\s*"', memoryview(raw)):
        return split_merges(typed(raw, list[str], _WHAT))
    pairs: Sequence[tuple[str, str]] = typed(raw, list[tuple[str, str]], _WHAT)
    return pairs


def _packed(raw: msgspec.Raw) -> PackedMerges | None:
    """The merges as one packed string. None if a piece holds a space or a NUL."""
    try:
        if (joined := load_kernel().joined_merges(memoryview(raw))) is None:
            return None
        text, count = joined
        data = msgspec.json.decode(text, type=str).encode()
    except (TokkitError, msgspec.DecodeError, UnicodeError):  # The Python engine needs no kernel.
        return None
    plain = are_plain(data, count) and b"#version" not in data
    return PackedMerges(data, count) if plain else None
