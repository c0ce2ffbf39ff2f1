"""Long runs get the right ids. benchmarks/scaling.py measures how their time and memory grow."""

from functools import cache

import pytest

import tokkit
from support import assets, references, runs
from support.hf_reference import reference
from support.sampling import sample
from tokkit.spec import BPE, AddedToken

UNFRAMED = {"add_bos": False, "add_eos": False}


@cache
def load(name, engine):
    return tokkit.load(runs.SOURCES[name](), engine=engine)


@pytest.mark.parametrize("kind", runs.KINDS)
@pytest.mark.parametrize("name", sample(runs.SOURCES, "llama3|spm|wordpiece"))
def test_both_engines_agree_on_a_long_run(name, kind):
    native, python = load(name, "native"), load(name, "python")
    text = runs.run(kind, 40_000, native)
    ids = native.encode(text, parse_special=True, **UNFRAMED)
    assert ids == python.encode(text, parse_special=True, **UNFRAMED)
    if kind == "special":
        assert ids == [native.eos_id] * text.count(native.id_to_token(native.eos_id))
    elif name not in ("spm-unigram", "wordpiece"):  # Those two normalize.
        assert native.decode(ids) == text


def test_a_run_that_overflows_the_stack_of_llama_cpp_is_encoded(engine):
    tokenizer = tokkit.load(assets.gguf("deepseek-llm"), engine=engine)
    # llama.cpp can still say what a short run is, and that no longer piece forms in it.
    short = references.llama_cpp_vocabulary("deepseek-llm").encode("k" * 1000, add_special=False)
    assert len(set(short)) == 1
    assert tokenizer.encode("k" * 100_000, **UNFRAMED) == short * 100


def test_a_long_piece_has_the_ids_of_the_reference(engine):
    text = "q" * 100_000
    expected = reference("openai-community/gpt2").tokenizer.encode(text).ids
    assert load("gpt2-bpe", engine).encode(text) == expected


def test_a_megabyte_of_spaces_on_which_tiktoken_raises_is_encoded(engine):
    tokenizer = tokkit.load(references.rank_file("cl100k_base"), engine=engine)
    text = " " * 1_000_000
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("order", ["leftmost", "longest"])
def test_a_long_token_is_found_at_the_end_of_its_own_beginnings(engine, order):
    token = AddedToken(id=2, text="a" * 500 + "b")
    spec = tokkit.Spec(
        model=BPE(pieces=["a", "b"], merges=[]), added_tokens=[token], added_token_order=order
    )
    ids = tokkit.Tokenizer(spec, engine=engine).encode("a" * 5000 + "b")
    assert ids == [0] * 4500 + [2]
