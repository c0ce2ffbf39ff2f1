"""llama2.c's tokenizer.bin."""

import struct

import pytest

import tokkit
from support import references


@pytest.fixture(scope="module")
def tokenizer(engine):
    return tokkit.load(references.tokenizer_bin(), engine=engine)


def record(text, score=0.0, length=None):
    return struct.pack("<fi", score, len(text) if length is None else length) + text


START = struct.pack("<i", 6) + record(b"<unk>") + record(b"\n<s>\n") + record(b"\n</s>\n")


def test_ids_are_those_that_llama2c_gave(tokenizer):
    for text, ids in references.llama2c_ids():
        assert tokenizer.encode(text) == ids, text


def test_decoding_gives_the_text_back(tokenizer):
    for text, ids in references.llama2c_ids():
        assert tokenizer.decode(ids, skip_special=True) == text


def test_the_size_comes_from_reading_to_the_end(tokenizer):
    assert tokenizer.vocab_size == 32000
    longer = references.tokenizer_bin().read_bytes() + record(b"<extra>") * 8
    assert tokkit.load(longer).vocab_size == 32008


def test_control_tokens_lose_the_newlines_that_they_are_stored_in(tokenizer):
    assert tokenizer.encode("<s>Hello</s>", parse_special=True) == [1, 15043, 2]
    assert tokenizer.decode([1, 15043, 2]) == "<s>Hello</s>"


def test_text_goes_on_after_a_nul(tokenizer):
    assert tokenizer.decode(tokenizer.encode("a\0b"), skip_special=True) == "a\0b"


def test_a_stray_byte_is_its_byte_piece(tokenizer):
    assert tokenizer.encode(b"Hello\xff") == [1, 15043, 0xFF + 3]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (record(b"abc")[:5], "cut short"),
        (record(b"abc")[:-1], "cut short"),
        (record(b"a", length=2**31 - 1), "no piece at byte 44"),
        (record(b"a", length=-1), "no piece at byte 44"),
        (record(b"a", score=float("nan")), "no piece at byte 44"),
        (record(b"\xff"), "not UTF-8"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(rest, message):
    with pytest.raises(tokkit.TokkitError, match=f"{message}.*again"):
        tokkit.load(START + rest)


def test_without_its_plugin_the_format_is_unknown():
    assert tokkit.load(START).family == "legacy-llama2c-binary"
    with pytest.raises(tokkit.TokkitError, match="not a tokenizer in any known format"):
        tokkit.load(START, disable=["legacy-llama2c-binary"])
