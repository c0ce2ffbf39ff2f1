"""The reader of rank files, on files as people save them and on wrong ones."""

import hashlib
import io

import pytest

import tokkit
from tokkit.formats.tiktoken import FORMAT

CLEAN = "YQ== 0\nIA== 1\nYSA= 2\n/w== 3\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace("\n", " \n\n").encode(),
        CLEAN.rstrip().encode(),
        "\n".join(CLEAN.split("\n")[::-1]).encode(),
    ],
)
def test_however_it_was_saved_it_has_the_same_pieces_and_hash(data):
    assert FORMAT.matches(io.BytesIO(data))
    source = FORMAT.read(io.BytesIO(data))
    assert source.pieces == ["a", "Ġ", "aĠ", "ÿ"]
    assert source.metadata["sha256"] == hashlib.sha256(CLEAN.encode()).hexdigest()


def test_ranks_may_have_gaps_and_an_empty_token():
    source = FORMAT.read(io.BytesIO(b"YQ== 0\nYg== 2\n= 3\n"))
    assert source.pieces == ["a", "", "b", ""]


@pytest.mark.parametrize("text", ["", "hello 1\nworld 2\n", "YQ==\nYg==\n", '{"YQ==": 0}', "a b\n"])
def test_other_text_is_not_taken_for_ranks(text):
    assert not FORMAT.matches(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("YW", "line 5, 'YW'"),
        ("YWI= ", "line 5"),
        ("Y$I= 4\n", "line 5"),
        ("YWI= -4\n", "line 5"),
        ("YWI= 4 5\n", "line 5"),
        ("YWI= ٤\n", "line 5"),
        ("YWI= " + "9" * 5000, "line 5"),
        ("YWI= 2\n", "'YSA=' and 'YWI=' both have the rank 2"),
        ("YWI= 99999999999\n", "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_line_is_refused_with_the_cause(rest, message):
    with pytest.raises(tokkit.TokkitError, match=message):
        tokkit.load((CLEAN + rest).encode(), pattern=".")
