"""A fragment is encoded as it would be inside a document."""

from dataclasses import replace

import pytest

from support import chats
from tokkit import Tokenizer, encode_fragment
from tokkit.spec import AddedToken, ByteLevel, Metaspace


@pytest.mark.parametrize("name", ["gpt2-bpe", "llama3", "qwen2", "spm", "llama2c", "t5", "t5-json"])
@pytest.mark.parametrize("text", ["Paris", " Paris", "ing the rain", "! Or not", ""])
def test_a_fragment_has_the_ids_that_it_has_after_a_digit(load, name, text):
    tok = load(name)
    before = tok.encode("7", add_eos=False)
    assert before + encode_fragment(tok, text) == tok.encode("7" + text, add_eos=False)


def test_white_space_at_the_ends_is_kept(load):
    tok = load("spm")
    assert b"".join(map(tok.token_bytes, encode_fragment(tok, "\n  x "))) == b"\n  x "


@pytest.mark.parametrize("stage", [ByteLevel(add_prefix_space=True), Metaspace(replacement="_")])
def test_a_splitters_prefix_is_left_out(stage):
    assert encode_fragment(chats.byte_tokenizer(splitters=[stage]), "ab") == [*b"ab"]


def test_text_after_an_added_token_keeps_its_prefix_space(load):
    spec = load("spm").spec
    tok = Tokenizer(replace(spec, added_tokens=[AddedToken(id=32000, text="<x>")]))
    assert list(map(tok.id_to_token, encode_fragment(tok, "a<x>b"))) == ["a", "<x>", "▁b"]


def test_a_control_token_stays_text(load):
    assert 2 not in encode_fragment(load("spm"), "a</s>")
