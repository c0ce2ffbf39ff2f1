"""The GGUF reader, on right and wrong files."""

import io
import pickle
import struct
import sys

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokkit
from support import assets
from support.references import Packed, array_head, gguf_bytes, gguf_keys, unpack
from tokkit.engine import load_kernel
from tokkit.formats.gguf import FORMAT, c_strings

TOKENS, MERGES = "tokenizer.ggml.tokens", "tokenizer.ggml.merges"
KEYS = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.token_type": [1, 1, 1],
    MERGES: ["a b"],
    TOKENS: ["a", "b", "ab"],
}
SMALL = gguf_bytes(KEYS)


def read(data):
    return FORMAT.read(io.BytesIO(data))


def test_every_type_of_value_reads_as_the_gguf_package_wrote_it(tmp_path):
    values = {
        "uint8": 255,
        "int8": -128,
        "uint16": 65535,
        "int16": -2,
        "uint32": 2**32 - 1,
        "int32": -3,
        "uint64": 2**64 - 1,
        "int64": -(2**63),
        "float32": 0.5,
        "float64": 0.1,
        "bool": True,
        "string": "ü\n",
        "array": [1.5, 2.5],
    }
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    for kind, value in values.items():
        getattr(writer, f"add_{kind}")(kind, value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "é"])
    writer.add_token_scores([0.0, -1.0])
    writer.add_token_types([2, 1])
    writer.add_precompiled_charsmap(b"\0\xff")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()

    source = read((tmp_path / "model.gguf").read_bytes())
    assert {kind: source.metadata[kind] for kind in values} == values
    assert (source.model, source.pieces, source.merges) == ("llama", ["<unk>", "é"], None)
    assert (source.scores, source.kinds) == ([0.0, -1.0], [2, 1])
    assert source.metadata["tokenizer.ggml.precompiled_charsmap"] == b"\0\xff"


@pytest.mark.parametrize("kernel", [True, False])
def test_a_real_vocabulary_reads_as_it_does_string_by_string(kernel, monkeypatch):
    if not kernel:
        monkeypatch.setitem(sys.modules, "_tokkit_kernel", None)
    keys, source = gguf_keys(assets.gguf("mpt")), read(assets.gguf("mpt").read_bytes())
    assert source.pieces == unpack(keys[TOKENS])
    assert source.kinds == unpack(keys["tokenizer.ggml.token_type"])
    assert source.merges == [tuple(merge.split(" ")) for merge in unpack(keys[MERGES])]


STRINGS = st.text("ab é\n\x01\x1f▁", max_size=12) | st.text("xy", min_size=28, max_size=300)


@given(st.lists(STRINGS, min_size=3, max_size=40))
def test_strings_of_any_length_and_content_are_kept(strings):
    assert (
        read(gguf_bytes(KEYS | {TOKENS: strings, "tokenizer.ggml.token_type": None})).pieces
        == strings
    )


@given(
    st.lists(st.tuples(st.text("aé\n", max_size=20), STRINGS), max_size=20), st.sampled_from("a ")
)
def test_a_merge_parts_at_the_first_space_but_a_leading_one(pairs, first):
    pairs = [(first + left, right) for left, right in pairs]
    merges = read(gguf_bytes(KEYS | {MERGES: list(map(" ".join, pairs))})).merges
    assert (list(merges), len(merges), merges[::-1]) == (pairs, len(pairs), pairs[::-1])
    assert pickle.loads(pickle.dumps(merges)) == merges


@pytest.mark.parametrize("convert", [c_strings, load_kernel().c_strings], ids=["python", "native"])
@given(
    strings=st.lists(st.binary(max_size=12), max_size=8),
    rest=st.binary(max_size=7) | st.integers(4, 2**64 - 1).map(lambda n: struct.pack("<Q3x", n)),
    most=st.integers(0, 10),
)
def test_only_whole_strings_are_taken_from_a_block(convert, strings, rest, most):
    records = [struct.pack("<Q", len(string)) + string for string in strings]
    texts = [string.split(b"\0")[0] + b"\0" for string in strings[:most]]
    expected = (b"".join(texts), len(texts), len(b"".join(records[:most])))
    assert convert(b"".join(records) + rest, most) == expected


def test_a_token_ends_at_a_nul_and_survives_bad_utf8():
    assert read(gguf_bytes(KEYS | {TOKENS: [b"a\0b", b"\xff", b"c"]})).pieces == [
        "a",
        "<0xFF>",
        "c",
    ]


def test_the_tensors_are_never_read():
    ends = []

    class Watched(io.BytesIO):
        def read(self, size=-1):
            data = super().read(size)
            ends.append(self.tell())
            return data

    FORMAT.read(Watched(SMALL + bytes(10**6)))
    assert max(ends) <= len(SMALL)


def test_a_file_that_is_cut_short_anywhere_says_so():
    for size in range(4, len(SMALL.rstrip(b"\0"))):
        with pytest.raises(tokkit.TokkitError, match=r"cut short.*download it again"):
            tokkit.load(SMALL[:size])


def test_no_changed_byte_gets_anything_but_an_explained_error():
    refused = 0
    for at in range(4, len(SMALL)):
        for byte in (0, 9, 0xFF):
            try:
                tokkit.load(SMALL[:at] + bytes([byte]) + SMALL[at + 1 :], family="qwen2").encode(
                    "ab"
                )
            except tokkit.TokkitError as error:
                assert error.__cause__ is None, "an error that no check had foreseen"
                refused += 1
    assert refused > len(SMALL)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"GGUF\1\0\0\0" + SMALL[8:], "version 1.*Convert"),
        (b"GGUF\4\0\0\0" + SMALL[8:], "version 4"),
        (b"GGUF\0\0\0\3" + SMALL[8:], "big-endian"),
        (SMALL[:16] + b"\xff" * 8 + SMALL[24:], "keys, and the limit"),
        (SMALL.replace(b"ggml.merges", b"ggml.tokens"), "appears twice"),
        (gguf_bytes({"general.architecture": "clip"}), "holds no tokenizer"),
        (gguf_bytes({"split.no": 1}), "first part.*00001-of"),
        (gguf_bytes(KEYS | {"tokenizer.ggml.model": None}), "no tokenizer.ggml.model"),
        (gguf_bytes(KEYS | {TOKENS: [1, 2, 3]}), "tokens is not an array of str"),
        (gguf_bytes(KEYS | {MERGES: "a b"}), "merges is not an array of str"),
        (gguf_bytes(KEYS | {"tokenizer.ggml.scores": [0.0]}), "1 values for 3 tokens"),
        (gguf_bytes(KEYS | {TOKENS: array_head(8, 2**63)}), "cut short or damaged"),
        (gguf_bytes(KEYS | {"huge": array_head(6, 2**40)}), "cut short or damaged"),
        (gguf_bytes(KEYS | {"nested": array_head(9, 1)}), "type 9"),
        (gguf_bytes(KEYS | {"odd": Packed(struct.pack("<I", 77))}), "type 77"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(data, message, tmp_path):
    (tmp_path / "model.gguf").write_bytes(data)
    with pytest.raises(tokkit.TokkitError, match=f"model.gguf.*{message}"):
        tokkit.load(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("value", "message"), [(array_head(0, 2**29), "bytes"), (array_head(1, 2**24), "values")]
)
def test_a_count_that_a_large_file_could_hold_still_has_a_limit(value, message, tmp_path):
    with (tmp_path / "sparse.gguf").open("wb") as file:
        file.write(gguf_bytes({"huge": value}))
        file.truncate(2**30)
    with pytest.raises(tokkit.TokkitError, match=f"limit of [0-9,]+ {message}"):
        tokkit.load(tmp_path / "sparse.gguf")
