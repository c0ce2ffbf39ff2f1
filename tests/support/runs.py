"""Texts that are one long run, and a tokenizer of every family to try them on."""

import random
import string

from support import assets, references

SOURCES = {
    "gpt2-bpe": lambda: assets.hub("openai-community/gpt2"),
    "llama3": lambda: assets.gguf("llama-bpe"),
    "qwen2": lambda: assets.gguf("qwen2"),
    "spm-bpe": lambda: assets.gguf("llama-spm"),
    "spm-unigram": lambda: assets.hub("google-t5/t5-small"),
    "wordpiece": lambda: assets.hub("google-bert/bert-base-uncased"),
    "llama2c": references.tokenizer_bin,
}

_CHINESE = [chr(code) for code in range(0x4E00, 0x5E00)]

# From a number of characters and the text of a control token.
_RUNS = {
    "letter": lambda count, token: "a" * count,
    "spaces": lambda count, token: " " * count,
    "newlines": lambda count, token: "\n" * count,
    "digits": lambda count, token: _drawn(string.digits, count),
    # Two combining classes in the wrong order, which a normalizer has to sort.
    "marks": lambda count, token: "a" + "\u0301\u0323" * (count // 4),
    "cjk": lambda count, token: _drawn(_CHINESE, count // 3),
    "random-letters": lambda count, token: _drawn(string.ascii_lowercase, count),
    "special": lambda count, token: token * (count // len(token)),
    "half-special": lambda count, token: token[:-1] * (count // len(token[:-1])),
}
KINDS = tuple(_RUNS)


def run(kind, size, tokenizer):
    """About `size` bytes of one of the `KINDS`."""
    return _RUNS[kind](size, tokenizer.id_to_token(tokenizer.eos_id))


def _drawn(characters, count):
    return "".join(random.Random(0).choices(characters, k=count))
