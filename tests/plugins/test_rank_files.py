"""Rank files against tiktoken, set up by each maker's own code."""

import unicodedata

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

import tokkit
from support import comparison, references
from support.sampling import examples, sample
from support.texts import AWKWARD, texts

FAMILIES = {"llama3": "llama3", "qwen": "qwen2"}
BYTES = {bytes([byte]): byte for byte in range(256)}


@pytest.fixture(
    scope="module", params=sample(references.RANK_FILES, "p50k|cl100k|o200k|llama3|qwen")
)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def both(name):
    # As bytes, so that nothing but the content can tell which file it is.
    native = tokkit.load(references.rank_file(name).read_bytes(), engine="native")
    return native, tokkit.Tokenizer(native.spec, engine="python")


@pytest.mark.parametrize("parse_special", [False, True])
def test_ids_are_those_of_tiktoken(name, both, parse_special):
    reference = references.tiktoken_encoding(name)
    for tokenizer in both:
        cases = comparison.usual_texts(tokenizer)
        assert not comparison.mismatches(tokenizer, reference, cases, parse_special=parse_special)


@examples(0.5)
@given(text=texts("<|endoftext|>", "<|eot_id|>", "<|eot|>"), parse_special=st.booleans())
def test_any_text_gets_the_ids_of_tiktoken(name, both, text, parse_special):
    reference = references.tiktoken_encoding(name)
    for tokenizer in both:
        assert not comparison.mismatches(tokenizer, reference, [text], parse_special=parse_special)


def test_the_family_knows_the_control_tokens(name, both):
    tokenizer, encoding = both[0], references.tiktoken_encoding(name).encoding
    assert tokenizer.family == FAMILIES.get(name, "gpt2-bpe")
    assert tokenizer.vocab_size == encoding.n_vocab
    assert {token.text: token.id for token in tokenizer.spec.added_tokens} == {
        text: encoding.encode_single_token(text) for text in encoding.special_tokens_set
    }


def test_only_llama_gets_a_bos(name, both):
    encoding = references.tiktoken_encoding(name).encoding
    bos = [encoding.encode_single_token("<|begin_of_text|>")] if name.startswith("llama") else []
    assert both[0].encode("fern") == bos + encoding.encode("fern")


def test_the_ends_of_a_text_and_of_a_turn_stop_generation(name, both):
    expected = {
        "llama3": {"<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"},
        "llama4": {"<|end_of_text|>", "<|eom|>", "<|eot|>"},
        "qwen": {"<|endoftext|>", "<|im_end|>"},
    }.get(name, {"<|endoftext|>"})
    assert set(map(both[0].id_to_token, both[0].stop_ids)) == expected


def test_decoding_is_that_of_tiktoken(name, both):
    encoding = references.tiktoken_encoding(name).encoding
    for text in AWKWARD:
        assert both[0].decode(encoding.encode_ordinary(text)) == text
    for id_ in range(0, 50_000, 17):
        assert both[0].token_bytes(id_) == encoding.decode_single_token_bytes(id_)


def test_the_original_dialect_composes_as_qwens_own_code_does():
    text = "cre\u0300me"
    expected = references.tiktoken_encoding("qwen").encode(unicodedata.normalize("NFC", text))
    assert tokkit.load(references.rank_file("qwen"), dialect="original").encode(text) == expected


def test_unknown_ranks_ask_for_what_the_file_lacks(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(b"YQ== 0\nYg== 1\nYWI= 2\n")
    with pytest.raises(tokkit.TokkitError, match=r"tokenizer.model.*pattern=.*special_tokens="):
        tokkit.load(tmp_path / "tokenizer.model")


def test_the_callers_pattern_and_tokens_mean_what_they_mean_to_tiktoken(engine):
    # No merges lead to `xyz`, and the pattern passes over digits.
    ranks = BYTES | {b"bc": 256, b"ab": 257, b"abc": 260, b"xyz": 261}
    pattern, specials = r" ?[a-z]+|\s", {"<end>": 300}
    tokenizer = tokkit.load(
        references.rank_bytes(ranks), pattern=pattern, special_tokens=specials, engine=engine
    )
    reference = references.Tiktoken(
        tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)
    )
    cases = ["abcab 12 xyz<end>xyz", "xyzab", "42"]
    for parse_special in (False, True):
        assert not comparison.mismatches(tokenizer, reference, cases, parse_special=parse_special)


def test_a_control_token_cannot_take_the_id_of_a_rank():
    with pytest.raises(tokkit.TokkitError, match=r"'<end>' the id 97.*from 256"):
        tokkit.load(references.rank_bytes(BYTES), pattern=".", special_tokens={"<end>": 97})


def test_ranks_can_come_as_lists():
    ranks = tokkit.Source(pieces=["a", "b", "c", "bc", "ab"], scores=[0, -1, -2, -3, -4])
    assert tokkit.load(ranks, format="tiktoken", pattern=r"\w+").encode("abc") == [0, 3]
