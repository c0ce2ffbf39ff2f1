"""Each built-in plugin passes the check that third parties are given, against its reference."""

import pytest

import tokkit
from support import assets, references
from tokkit.testing import check_contract

GGUFS = [
    ("gpt2-bpe", "gpt-2", "text"),
    ("llama3", "llama-bpe", "text"),
    ("qwen2", "qwen2", "text"),
    ("spm", "llama-spm", "text"),
    ("wordpiece", "bert-bge", "ids"),
]


@pytest.mark.parametrize(("family", "vocabulary", "round_trip"), GGUFS)
def test_a_family_passes_on_a_gguf(family, vocabulary, round_trip):
    tok = tokkit.load(assets.gguf(vocabulary))
    assert tok.family == family
    reference = references.llama_cpp_vocabulary(vocabulary).encode
    check_contract(tok, reference=reference, round_trip=round_trip)


def test_llama2c_passes():
    tok = tokkit.load(references.tokenizer_bin())
    check_contract(tok)
    recorded = {text: ids[1:] for text, ids in references.llama2c_ids()}
    check_contract(tok, reference=recorded.__getitem__, texts=recorded, round_trip=None)
