"""The byte-order mark with which a user's text file names its own encoding."""

import codecs

# The mark of UTF-32 LE begins with that of UTF-16 LE.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def find_mark(data: bytes) -> tuple[str | None, int]:
    """The codec that the data's mark names, and the mark's length. It outranks the caller's."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    return _MARKS.get(mark), len(mark)
