"""The reader of TQM models, which embed a tokenizer.json."""

import struct

import pytest

import tokkit
from support.hf_reference import Reference, dumped, tiny

EMBEDDED = dumped(tiny())
SIZE = len(EMBEDDED)


def header(version=1, offset=512, size=SIZE):
    data = bytearray(512)
    struct.pack_into("<II", data, 0, 0x4D515454, version)
    struct.pack_into("<QQ", data, 88, offset, size)
    return bytes(data)


def test_the_embedded_tokenizer_is_read_and_the_weights_are_not(tmp_path, engine):
    path = tmp_path / "model.tqm"
    with path.open("wb") as file:
        file.write(header(offset=4096).ljust(4096, b"\xff") + EMBEDDED)
        file.truncate(1 << 32)  # Sparse, and over the limit for a file that is read whole.
    tok = tokkit.load(path, engine=engine)
    assert tok.encode("ab ab 123") == Reference(EMBEDDED.decode()).encode("ab ab 123")
    assert tok.spec.format == "tqm"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (header()[:100], "ends inside its TQM header"),
        (header(version=2) + EMBEDDED, "version 2"),
        (header(size=0), "embeds no tokenizer"),
        (header() + EMBEDDED[:-1], "cut short"),
        (header(offset=2**64 - 1) + EMBEDDED, "cut short"),
        (header(size=2**63) + EMBEDDED, "cut short"),
        (header(size=50) + EMBEDDED, "not valid JSON"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_refused(content, message):
    with pytest.raises(tokkit.TokkitError, match=message):
        tokkit.load(content)
