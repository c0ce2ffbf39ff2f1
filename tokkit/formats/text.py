"""Reading the text files that tokenizers come in, however an editor has saved them."""

import io
from typing import BinaryIO

from tokkit import charset
from tokkit.errors import TokkitError
from tokkit.limits import MAX_FILE_SIZE

_HEAD_SIZE = 1 << 16
_ADVICE = "Save it as UTF-8, or download it again."


def head(file: BinaryIO) -> str:
    """The start of any file as text, for recognising it."""
    data = file.read(_HEAD_SIZE)
    return _with_newlines(data.decode(charset.codec_for(data), "replace"))


def read_whole(file: BinaryIO) -> bytes:
    size = file.seek(0, io.SEEK_END)
    if size > MAX_FILE_SIZE:
        raise TokkitError(
            f"its {size:,} bytes are over the limit of {MAX_FILE_SIZE:,} for a tokenizer file. "
            "Check that this is the tokenizer, and not the model or its data."
        )
    file.seek(0)
    return file.read(size)


def read_text(file: BinaryIO) -> str:
    """The whole file, with LF at the end of each line."""
    return _with_newlines(charset.decode(read_whole(file), advice=_ADVICE))


def read_json(file: BinaryIO) -> bytes | str:
    """The whole file for a JSON parser. UTF-8 stays bytes: a `str` can be four times the size."""
    data = read_whole(file)
    return data if charset.codec_for(data) == "utf-8" else charset.decode(data, advice=_ADVICE)


def _with_newlines(text: str) -> str:
    # Among lines that end in LF, a lone CR is part of a piece.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")
