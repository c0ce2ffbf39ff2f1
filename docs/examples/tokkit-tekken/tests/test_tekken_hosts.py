"""Being installed is all it takes to work everywhere. These need both of tokkit's adapters."""

import json
import subprocess
import sys
from importlib.resources import files

import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

import tokkit
from tokkit_adapters.llama_cpp import TokkitLlama
from tokkit_adapters.transformers import TokkitTokenizer

PATH = str(files("mistral_common") / "data/tekken_240718.json")
TEXT = "ÉcoleNormale: 12345 kites 🪁\n"


@pytest.fixture(scope="module")
def expected():
    return Tekkenizer.from_file(PATH).encode(TEXT, bos=True, eos=False)


def run(*arguments):
    return subprocess.check_output([sys.executable, "-m", "tokkit", *arguments], encoding="utf-8")


def test_the_command_line(expected):
    assert json.loads(run("encode", PATH, TEXT, "--json")) == expected


def test_every_stage_is_native():
    assert {stage.engine for stage in tokkit.describe(tokkit.load(PATH)).stages} == {"native"}


def test_transformers(expected):
    tokenizer = TokkitTokenizer.from_pretrained(PATH)
    assert tokenizer(TEXT).input_ids == expected
    assert tokenizer.decode(expected, skip_special_tokens=True) == TEXT


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
def test_llama_cpp_python(expected, tmp_path):
    tokkit.load(PATH).save(tmp_path / "vocabulary.gguf", lossy=True)
    llm = TokkitLlama(tmp_path / "vocabulary.gguf", tokenizer=PATH, vocab_only=True, verbose=False)
    assert llm.tokenize(TEXT.encode()) == expected
    assert llm.detokenize(expected[1:]) == TEXT.encode()
