"""Lower decoders to the few edits of a piece that the kernel has, to build the table there."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from tokkit.decoding.chain import CLEANUP
from tokkit.engine.steps import pattern_of
from tokkit.spec import (
    ByteFallback,
    ByteLevel,
    Decoder,
    DropPrefixSpace,
    Join,
    Metaspace,
    Replace,
    Trim,
    WordPieceDecoder,
)

Kind: TypeAlias = Literal["byte_level", "byte_fallback", "replace", "prepend", "remove_prefix"]
Edit: TypeAlias = tuple[Kind, str, str]
"""kernel/piece_edits.hpp says what the two strings mean."""


def lower(decoders: Iterable[Decoder], *, first: bool) -> list[Edit] | None:
    """The edits that do what `chain.rewrite` does, or None if a decoder needs Python."""
    edits: list[Edit] = []
    for decoder in decoders:
        match decoder:
            case ByteLevel():
                edits.append(("byte_level", "", ""))
            case ByteFallback():
                edits.append(("byte_fallback", "", ""))
            case Metaspace():
                space = "" if first and decoder.prepend != "never" else " "
                edits.append(("replace", decoder.replacement, space))
            case Replace() if old := pattern_of(decoder).sole_character:
                edits.append(("replace", old, decoder.content))
            case Join():
                if decoder.separator and not first:
                    edits.append(("prepend", "", decoder.separator))
            case Trim(start=1, stop=0):
                edits.append(("remove_prefix", decoder.character, ""))
            case DropPrefixSpace():
                if first:
                    edits.append(("remove_prefix", " ", ""))
            case WordPieceDecoder():
                if not first:
                    edits.append(("remove_prefix", decoder.prefix, " "))
                if decoder.cleanup:
                    edits += [("replace", old, new) for old, new in CLEANUP]
            case _:
                return None
    return edits
