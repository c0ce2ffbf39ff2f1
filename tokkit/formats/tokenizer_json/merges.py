"""A BPE's merges, which are all written `"a b"` or all `["a", "b"]`."""

import re
from collections.abc import Sequence

import msgspec

from tokkit.formats.tokenizer_json.components import typed
from tokkit.formats.vocab import split_merges
from tokkit.spec.merges import PackedMerges, are_plain

_WHAT = "model BPE: merges"


def read_merges(raw: msgspec.Raw) -> Sequence[tuple[str, str]]:
    as_strings = re.match(rb'\[\s*"', memoryview(raw)) is not None
    if (packed := _packed(raw, as_strings)) is not None:
        return packed
    if as_strings:
        return split_merges(typed(raw, list[str], _WHAT))
    pairs: Sequence[tuple[str, str]] = typed(raw, list[tuple[str, str]], _WHAT)
    return pairs


def _packed(raw: msgspec.Raw, as_strings: bool) -> PackedMerges | None:
    """The merges as one packed string. None if a piece holds a space or a NUL.

    Once indented, the list has a line break in every separator and in no string. Replacing the
    separators leaves one JSON string.
    """
    text = msgspec.json.format(raw, indent=1)
    opening, between, closing = (
        (b'[\n "', b'",\n "', b'"\n]')
        if as_strings
        else (b'[\n [\n  "', b'"\n ],\n [\n  "', b'"\n ]\n]')
    )
    if not (text.startswith(opening) and text.endswith(closing)):
        return None
    count = text.count(between) + 1
    text = text[len(opening) : -len(closing)].replace(between, rb"\u0000")
    if not as_strings:
        if text.count(b'",\n  "') != count:
            return None
        text = text.replace(b'",\n  "', b" ")
    try:
        data = msgspec.json.decode(b'"%s\\u0000"' % text, type=str).encode()
    except (msgspec.DecodeError, UnicodeError):
        return None
    plain = are_plain(data, count) and b"#version" not in data
    return PackedMerges(data, count) if plain else None
