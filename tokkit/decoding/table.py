"""A chain of decoders, run once over the vocabulary, so that decoding is a look-up."""

from tokkit.decoding import chain
from tokkit.frozen import Frozen
from tokkit.spec import Decoder, DropPrefixSpace, Join, Spec
from tokkit.spec.decoders import split_at_join, treats_first_apart

# An id's flags. The kernel's decoder.hpp has the same values.
SPECIAL = 1
KEEPS_START = 2
"""If the text has not begun before this id, it has not begun after it."""
RESTARTS = 4
"""A new text begins after this id."""


class Table(Frozen, kw_only=False):
    """By id: its bytes inside a text, its bytes at the start of one, and its flags."""

    inner: list[bytes]
    initial: list[bytes]
    flags: bytes


def build(spec: Spec, pieces: list[str]) -> Table:
    """The table. Where the chain does not fit one, only `inner` means anything."""
    piecewise, on_whole = split_at_join(spec.decoders)
    trims = [decoder for decoder in on_whole if not isinstance(decoder, Join)]
    drop = next((d for d in spec.decoders if isinstance(d, DropPrefixSpace)), None)
    first_apart = any(map(treats_first_apart, piecewise))

    inner = initial = _column(spec, pieces, piecewise, first=False)
    if first_apart or trims or drop:
        initial = _column(spec, pieces, piecewise + trims, first=True)

    shown = pieces if first_apart else inner
    flags = bytearray(0 if text else KEEPS_START for text in shown)
    for id_ in spec.silent_ids:
        flags[id_] = KEEPS_START
    for token in spec.added_tokens:
        flags[token.id] |= SPECIAL if token.special else 0
        if drop and drop.after_added and not token.normalized:
            flags[token.id] |= RESTARTS
            initial[token.id] = inner[token.id]
        elif drop and token.special:
            flags[token.id] |= KEEPS_START
    return Table(inner, initial, bytes(flags))


def _column(spec: Spec, pieces: list[str], decoders: list[Decoder], *, first: bool) -> list[bytes]:
    verbatim = [token.id for token in spec.added_tokens if token.verbatim]
    texts = pieces
    for decoder in decoders:
        before, texts = texts, chain.rewrite(decoder, texts, first=first)
        if isinstance(decoder, chain.RESPELLING):
            for id_ in verbatim:
                texts[id_] = before[id_]
    column = [chain.to_bytes(t) if piece else b"" for piece, t in zip(pieces, texts, strict=True)]
    for id_ in spec.silent_ids:
        column[id_] = b""
    return column
