"""Writes a Spec's vocabulary as tiktoken's ranks."""

import re
import warnings
from base64 import b64encode

from tokkit.errors import TokkitWarning
from tokkit.spec import Spec, piece_to_bytes


def write(spec: Spec) -> bytes:
    spelling = piece_to_bytes if spec.is_byte_level else _as_text
    controls = {token.id for token in spec.added_tokens if token.special} | spec.silent_ids
    added = {token.id for token in spec.added_tokens}
    ranks: dict[bytes, int] = {}
    for id_, piece in enumerate(spec.model.pieces):
        data = None if id_ in controls else spelling(piece)
        # An added token is no rank, but a single byte has to stay one.
        if data and (id_ not in added or len(data) == 1):
            ranks[data] = id_
    # The other 13 bytes never occur in UTF-8.
    needed = (*range(0xC0), *range(0xC2, 0xF5))
    if lacking := sum(bytes([byte]) not in ranks for byte in needed):
        warnings.warn(
            f"This vocabulary has no token for {lacking} bytes, and tiktoken fails on text with "
            "one of them. Give it only text that the vocabulary covers.",
            TokkitWarning,
            stacklevel=2,
        )
    ordered = sorted(ranks.items(), key=lambda item: item[1])
    return b"".join(b"%s %d\n" % (b64encode(data), rank) for data, rank in ordered)


def _as_text(piece: str) -> bytes:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(byte[1])
    return piece.replace("▁", " ").encode()
