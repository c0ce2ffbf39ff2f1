"""The byte-level alphabet: one printable character for each byte, so that bytes fit in JSON."""

import codecs

_KEPT = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_MOVED = [byte for byte in range(256) if byte not in _KEPT]

ALPHABET = "".join(chr(byte if byte in _KEPT else 256 + _MOVED.index(byte)) for byte in range(256))
"""The character of each byte. Those that Latin-1 cannot show are numbered from U+0100."""

_BYTES = codecs.charmap_build(ALPHABET)


def bytes_to_piece(data: bytes) -> str:
    """Spell bytes as a byte-level vocabulary does: `b" a"` is `"Ġa"`."""
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def piece_to_bytes(piece: str) -> bytes | None:
    """The bytes that a byte-level piece spells, or None if it holds another character."""
    try:
        return codecs.charmap_encode(piece, "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return None
