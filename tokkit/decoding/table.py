"""A chain of decoders, run once over the vocabulary, so that decoding is a look-up."""

from collections.abc import Sequence

from tokkit.decoding import chain
from tokkit.frozen import Frozen
from tokkit.spec import (
    ByteFallback,
    ByteLevel,
    CTCDecoder,
    Decoder,
    DropPrefixSpace,
    Join,
    Metaspace,
    Spec,
    SuffixDecoder,
    Trim,
    WordPieceDecoder,
)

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


def fits_table(decoders: Sequence[Decoder]) -> bool:
    """Whether each id's bytes depend on nothing but whether it starts the text."""
    piecewise, on_whole = _split_at_join(decoders)
    if any(isinstance(decoder, SuffixDecoder | CTCDecoder) for decoder in piecewise):
        return False
    if ByteFallback() in piecewise:
        after_bytes = piecewise[piecewise.index(ByteFallback()) + 1 :]
        if any(d != Join() and not isinstance(d, Metaspace | DropPrefixSpace) for d in after_bytes):
            return False
    match [decoder for decoder in on_whole if not isinstance(decoder, Join)]:
        case [] | [DropPrefixSpace()]:
            return True
        case [Trim(start=0 | 1, stop=0, character=character)]:
            return character.isascii() and not any(map(_counts_pieces, piecewise))
        case _:
            return False


def build(spec: Spec, pieces: list[str]) -> Table:
    """The table. Where the chain does not fit one, only `inner` means anything."""
    piecewise, on_whole = _split_at_join(spec.decoders)
    trims = [decoder for decoder in on_whole if not isinstance(decoder, Join)]
    drop = next((d for d in spec.decoders if isinstance(d, DropPrefixSpace)), None)
    counts_pieces = any(map(_counts_pieces, piecewise))

    inner = initial = _column(spec, pieces, piecewise, first=False)
    if counts_pieces or trims or drop:
        initial = _column(spec, pieces, piecewise + trims, first=True)

    shown = pieces if counts_pieces else inner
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


def _split_at_join(decoders: Sequence[Decoder]) -> tuple[list[Decoder], list[Decoder]]:
    """The decoders up to the first that joins the pieces, and those that see the whole text."""
    joins = (i + 1 for i, decoder in enumerate(decoders) if isinstance(decoder, ByteLevel | Join))
    end = next(joins, len(decoders))
    return list(decoders[:end]), list(decoders[end:])


def _counts_pieces(decoder: Decoder) -> bool:
    """Whether it treats the first piece apart, even one that decodes to nothing."""
    return isinstance(decoder, Metaspace | WordPieceDecoder | Join) and decoder != Join()
