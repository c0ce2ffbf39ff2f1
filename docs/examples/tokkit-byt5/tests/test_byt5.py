"""Against transformers' ByT5Tokenizer."""

import json
import subprocess
import sys

import pytest
from transformers import AutoTokenizer, ByT5Tokenizer

import tokkit
from tokkit.testing import TEXTS, check_contract
from tokkit_adapters.llama_cpp import TokkitLlama
from tokkit_adapters.transformers import TokkitTokenizer

SAMPLES = ["Grüße 🪁", "a <extra_id_0> b<extra_id_124>", "a </s> b <pad> c", ""]


@pytest.fixture(scope="module", params=["saved", "named in config.json"])
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    if request.param == "saved":
        ByT5Tokenizer().save_pretrained(path)
    else:
        config = {"model_type": "t5", "tokenizer_class": "ByT5Tokenizer"}
        (path / "config.json").write_text(json.dumps(config))
    return path


@pytest.fixture(scope="module")
def reference(folder):
    return AutoTokenizer.from_pretrained(folder)


def test_it_is_equal_to_transformers(folder, reference):
    tok = tokkit.load(folder)
    check_contract(tok, reference=lambda text: reference.encode(text, add_special_tokens=False))
    assert {stage.engine for stage in tokkit.describe(tok).stages} == {"native"}


@pytest.mark.filterwarnings("ignore:This sequence already has")
def test_the_two_documented_differences(folder, reference):
    tok, ended = tokkit.load(folder), "The end.</s>"
    assert tok.encode(ended, parse_special=True) == [*reference.encode(ended), tok.eos_id]
    half_a_letter = reference.encode("aü")[:2]
    assert tok.decode(half_a_letter) == reference.decode(half_a_letter) + "\ufffd"


def test_the_command_line(folder, reference):
    command = [sys.executable, "-m", "tokkit", "encode", folder, SAMPLES[0], "--json"]
    assert json.loads(subprocess.check_output(command)) == reference.encode(SAMPLES[0])


def test_transformers(folder, reference):
    ours, texts = TokkitTokenizer.from_pretrained(folder), [*SAMPLES, *TEXTS[:20]]
    expected = reference(texts, texts[::-1], text_target=texts, padding=True)
    assert dict(ours(texts, texts[::-1], text_target=texts, padding=True)) == dict(expected)
    for skip in (False, True):
        rows, options = expected.input_ids, {"skip_special_tokens": skip}
        assert ours.batch_decode(rows, **options) == reference.batch_decode(rows, **options)
    assert len(ours) == len(reference)


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
def test_llama_cpp_python(folder, reference, tmp_path):
    tokkit.load(folder).save(tmp_path / "model.gguf", lossy=True)
    llm = TokkitLlama(tmp_path / "model.gguf", tokenizer=folder, vocab_only=True, verbose=False)
    assert [llm.tokenize(text.encode(), special=True) for text in SAMPLES] == reference(
        SAMPLES
    ).input_ids
    assert llm.detokenize(reference.encode(SAMPLES[0])) == SAMPLES[0].encode()
