"""Decoders rewrite the list of pieces, one after another. What is left is joined into text."""

from dataclasses import dataclass
from typing import TypeAlias

from tokkit.spec.normalizers import Replace
from tokkit.spec.splitters import ByteLevel, Metaspace


@dataclass(frozen=True, kw_only=True)
class ByteFallback:
    """Turn each `<0xNN>` piece into its byte."""


@dataclass(frozen=True, kw_only=True)
class Join:
    """Join all pieces into one, on which later decoders then work. `ByteLevel` joins too."""

    separator: str = ""


@dataclass(frozen=True, kw_only=True)
class Trim:
    """Remove up to `start` copies of a character from each piece's start, `stop` from its end."""

    character: str = " "
    start: int = 0
    stop: int = 0


@dataclass(frozen=True, kw_only=True)
class DropPrefixSpace:
    """Remove the one space that encoding put in front of the text. It must be the last decoder.

    Control tokens before the text do not count as its start.
    """

    after_added: bool = False
    """Encoding also put a space after each added token that is not `normalized`: remove those."""


@dataclass(frozen=True, kw_only=True)
class WordPieceDecoder:
    """From the second piece on, drop the prefix, or put a space in front where there is none."""

    prefix: str = "##"
    cleanup: bool = True
    """Remove that space again before punctuation and English contractions."""


@dataclass(frozen=True, kw_only=True)
class SuffixDecoder:
    """Turn the end-of-word suffix into a space, or into nothing in the last piece."""

    suffix: str = "</w>"


@dataclass(frozen=True, kw_only=True)
class CTCDecoder:
    """Collapse repeated pieces and delete the padding, as for a speech model's output."""

    pad_token: str = "<pad>"
    word_delimiter: str = "|"
    cleanup: bool = True
    """Clean up as `WordPieceDecoder` does, and turn the delimiter into a space."""


Decoder: TypeAlias = (
    ByteLevel
    | Metaspace
    | Replace
    | ByteFallback
    | Join
    | Trim
    | DropPrefixSpace
    | WordPieceDecoder
    | SuffixDecoder
    | CTCDecoder
)
