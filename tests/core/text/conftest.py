from functools import cache

import pytest

import tokkit
from support import assets, references

FILES = {
    "gpt2-bpe": lambda: assets.gguf("gpt-2"),
    "llama3": lambda: assets.gguf("llama-bpe"),
    "qwen2": lambda: assets.gguf("qwen2"),
    "spm": lambda: assets.gguf("llama-spm"),
    "wordpiece": lambda: assets.gguf("bert-bge"),
    "llama2c": references.tokenizer_bin,
    "t5": references.SENTENCEPIECE_MODELS["t5"],
    "t5-json": lambda: assets.hub("google-t5/t5-small") / "tokenizer.json",
}


@pytest.fixture(scope="session")
def load():
    return cache(lambda name: tokkit.load(FILES[name]()))


@pytest.fixture(scope="session", params=FILES)
def tok(request, load):
    """A tokenizer of each family, and T5's Unigram from both of its files."""
    return load(request.param)
