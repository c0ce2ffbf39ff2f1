"""tiktoken's rank file: on each line a token in Base64 and its rank, which is also its id.

The file has no split pattern and no control tokens. Families recognise it by the `sha256` in
its metadata. That digest is of the file as tiktoken writes it, so line ends do not change it.
"""

import re
from binascii import a2b_base64
from typing import BinaryIO

from tokkit.errors import TokkitError
from tokkit.formats.text import head, read_text
from tokkit.hookspecs import Format
from tokkit.limits import MAX_VOCABULARY
from tokkit.spec import Spec, bytes_to_piece
from tokkit.spec.source import Source

# Whisper's file ends with an empty token, written as `=`.
_TOKEN = r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)?+|="
_LINE = rf"(?=\S)(?:{_TOKEN})[ \t]++[0-9]{{1,18}}+[ \t]*+(?:[\r\n]\s*+|\Z)"


def _matches(file: BinaryIO) -> bool:
    """The first three lines, or all of fewer, are ranks."""
    return bool(re.match(rf"\s*+{_LINE}(?:{_LINE}|\Z){{2}}", head(file)))


def _check_lines(text: str) -> None:
    good = re.match(rf"\s*+(?:{_LINE})*+", text, re.ASCII)
    if (end := good.end() if good else 0) < len(text):
        number, line = text.count("\n", 0, end) + 1, text[end : end + 60].partition("\n")[0]
        raise TokkitError(
            f"line {number:,}, {line!r}, is not a token in Base64 and its rank. "
            "Correct it, or download the file again."
        )


def _by_rank(tokens: list[str], ranks: list[int]) -> list[str]:
    """The tokens by id, with `""` where a rank is left out."""
    if ranks == list(range(len(ranks))):
        return tokens
    ordered = [""] * (max(ranks) + 1)
    for token, rank in zip(tokens, ranks, strict=True):
        if ordered[rank]:
            raise TokkitError(f"two lines have the rank {rank}. Give each token one of its own.")
        ordered[rank] = token
    return ordered


def _read(file: BinaryIO) -> Source:
    from hashlib import sha256

    text = read_text(file)
    _check_lines(text)
    fields = text.split(maxsplit=2 * MAX_VOCABULARY)
    ranks = list(map(int, fields[1::2]))
    if not ranks:
        raise TokkitError("the file holds no ranks. Download it again.")
    if len(fields) > 2 * MAX_VOCABULARY or max(ranks) >= MAX_VOCABULARY:
        raise TokkitError(
            f"its ranks pass the limit of {MAX_VOCABULARY:,} tokens. "
            "Correct them, or download the file again."
        )
    tokens = _by_rank(fields[::2], ranks)
    canonical = "".join([f"{token} {rank}\n" for rank, token in enumerate(tokens) if token])
    return Source(
        model="BPE",
        pieces=[bytes_to_piece(a2b_base64(token)) for token in tokens],
        scores=list(map(float, range(0, -len(tokens), -1))),
        metadata={"sha256": sha256(canonical.encode()).hexdigest()},
    )


def _write(spec: Spec) -> bytes:
    from tokkit.formats.tiktoken.writer import write

    return write(spec)


FORMAT = Format(
    name="tiktoken",
    matches=_matches,
    read=_read,
    write=_write,
    suffixes=(".tiktoken",),
    needs_pattern=True,
)
