"""Reading the text files that tokenizers come in, however an editor has saved them."""

import io
import json
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from tokkit.errors import TokkitError
from tokkit.limits import MAX_FILE_SIZE, MAX_VOCABULARY

_HEAD_SIZE = 1 << 16


def head(file: BinaryIO) -> str:
    """The start of any file as text, for recognising it."""
    data = file.read(_HEAD_SIZE)
    return _with_newlines(data.decode(json.detect_encoding(data), "replace"))


def read_whole(file: BinaryIO) -> bytes:
    size = file.seek(0, io.SEEK_END)
    if size > MAX_FILE_SIZE:
        raise TokkitError(
            f"its {size:,} bytes are over the limit of {MAX_FILE_SIZE:,} for a tokenizer file. "
            "Check that this is the tokenizer, and not the model or its data."
        )
    file.seek(0)
    return file.read(size)


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise TokkitError(
            f"not valid {error.encoding.upper()} at byte {error.start:,} ({error.reason}). "
            "Save it as UTF-8, or download it again."
        ) from None


def read_text(file: BinaryIO) -> str:
    """The whole file, with LF at the end of each line."""
    return _with_newlines(_decode(read_whole(file)))


def read_json(file: BinaryIO) -> bytes | str:
    """The whole file for a JSON parser. UTF-8 stays bytes: a `str` can be four times the size."""
    data = read_whole(file)
    return data if json.detect_encoding(data) == "utf-8" else _decode(data)


def _with_newlines(text: str) -> str:
    # Among lines that end in LF, a lone CR is part of a piece.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def pieces_by_id(vocabulary: Mapping[str, int]) -> list[str]:
    """A piece-to-id table as a list, with `""` where no piece has the id."""
    ids = list(vocabulary.values())
    if ids == list(range(len(ids))):
        return list(vocabulary)
    if min(ids) < 0 or max(ids) >= MAX_VOCABULARY:
        piece, id_ = next(item for item in vocabulary.items() if not 0 <= item[1] < MAX_VOCABULARY)
        raise TokkitError(
            f"the id {id_} of {piece!r:.80} is not between 0 and {MAX_VOCABULARY - 1:,}. "
            "Correct it, or download the file again."
        )
    pieces = [""] * (max(ids) + 1)
    for piece, id_ in vocabulary.items():
        if pieces[id_]:
            raise TokkitError(
                f"{pieces[id_]!r:.80} and {piece!r:.80} both have the id {id_}. "
                "Give each piece an id of its own."
            )
        pieces[id_] = piece
    return pieces


def split_merges(lines: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs in merges written as `"a b"`."""
    merges: list[tuple[str, str]] = []
    for line in lines:
        left, space, right = line.partition(" ")
        if line.startswith("#version"):
            continue
        if not space or " " in right:
            raise TokkitError(
                f"merge {len(merges) + 1:,}, {line!r:.80}, is not two pieces with one space "
                "between them. Correct it, or download the file again."
            )
        merges.append((left, right))
    return merges
