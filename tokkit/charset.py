"""Turns the bytes of a user's file into text."""

import codecs
import json

from tokkit.errors import TokkitError

_NAMED_BY_A_MARK = ("utf-8-sig", "utf-16", "utf-32")


def codec_for(data: bytes, encoding: str | None = None) -> str:
    """The codec for a file that starts with `data`. A byte-order mark outranks `encoding`.

    Leave `encoding` out only if the file starts with ASCII, as JSON does.
    """
    detected = json.detect_encoding(data)
    if encoding is None or detected in _NAMED_BY_A_MARK:
        return detected
    try:
        "a".encode(encoding)  # `lookup` also knows codecs that give no text, such as base64.
    except LookupError:
        raise TokkitError(
            f"unknown encoding {encoding!r}. Try utf-8, utf-16-le, cp1252 or shift_jis."
        ) from None
    return codecs.lookup(encoding).name


def decode(data: bytes, encoding: str | None = None, *, advice: str) -> str:
    """The text without its byte-order mark. `advice` ends the error for invalid bytes."""
    codec = codec_for(data, encoding)
    try:
        return data.decode(codec)
    except UnicodeError as error:
        place = ""
        if isinstance(error, UnicodeDecodeError):
            place = f" at byte {len(data) - len(error.object) + error.start:,} ({error.reason})"
        raise TokkitError(f"not valid {label(codec)}{place}. {advice}") from None


def without_mark(text: str) -> str:
    """The text without the byte-order mark that `read_text(encoding="utf-8")` leaves in it."""
    return text.removeprefix("\ufeff")


def label(codec: str) -> str:
    """The encoding's name for an error message."""
    return codec.removesuffix("-sig").upper()
