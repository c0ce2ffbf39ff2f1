"""TQM, quant.cpp's model file, which may embed a tokenizer.json."""

import io
import struct
from typing import BinaryIO

from tokkit.errors import TokkitError
from tokkit.formats import tokenizer_json
from tokkit.hookspecs import Format
from tokkit.limits import MAX_FILE_SIZE
from tokkit.spec.source import Source

_MAGIC = (0x4D515454).to_bytes(4, "little")
_HEADER = struct.Struct("<4x I 80x Q Q 408x")
"""After the magic number: the version, then the tokenizer's offset and size."""


def _read(file: BinaryIO) -> Source:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise TokkitError("the file ends inside its TQM header. Download it again.")
    version, offset, size = _HEADER.unpack(header)
    if version != 1:
        raise TokkitError(
            f"TQM version {version} is not supported, only 1. Load the model's tokenizer.json."
        )
    if size == 0:
        raise TokkitError("this TQM file embeds no tokenizer. Load the model's tokenizer.json.")
    if size > MAX_FILE_SIZE or offset + size > file.seek(0, io.SEEK_END):
        raise TokkitError(
            f"the file does not hold the tokenizer of {size:,} bytes that its header puts at "
            f"byte {offset:,}. It is cut short or damaged: download it again."
        )
    file.seek(offset)
    return tokenizer_json.FORMAT.read(io.BytesIO(file.read(size)))


FORMAT = Format(name="tqm", matches=lambda file: file.read(4) == _MAGIC, read=_read)
