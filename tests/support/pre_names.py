"""llama.cpp's `tokenizer.ggml.pre` names, and small GGUF files that show what each one does.

A real vocabulary hides most wrong cuts, since its merges never cross them. These also have a merge
for every two bytes or characters of the generated texts, so that a wrong cut changes the ids.
"""

import random
import re
from functools import cache
from itertools import product

from support import assets
from support.comparison import CHARACTERS
from support.references import gguf_bytes, gguf_keys, pack, unpack

_NOT_BYTE_LEVEL = (
    *("gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small"),
    *("soprano", "whitespace"),
)
ADDED = {"<|user|>": 1, "<|im_end|>": 3, "<mask>": 3, "<think>": 4, "<unk>": 2}
"""The tokens after the vocabulary's own, with their types."""


@cache
def names():
    """Every name, read from llama.cpp's source."""
    source = assets.llama_cpp_models().parent / "src/llama-vocab.cpp"
    return sorted(set(re.findall(r'tokenizer_pre == "([^"]+)"', source.read_text("utf-8"))))


def _pairs(symbols):
    pairs = list(product(sorted(set(symbols)), repeat=2))
    random.Random(0).shuffle(pairs)
    return pairs


def _byte_level():
    keys = gguf_keys(assets.gguf("gpt-2"))
    pieces = unpack(keys["tokenizer.ggml.tokens"])[:256]
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = dict(zip([*printable, *sorted({*range(256)} - {*printable})], pieces, strict=True))
    real = [tuple(merge.split(" ")) for merge in unpack(keys["tokenizer.ggml.merges"])[:500]]
    # No merge leads to this piece, so only `ignore_merges` finds it.
    return [*pieces, "Ġzzyzx"], real + _pairs(alphabet[byte] for byte in CHARACTERS.encode())


def _characters():
    pieces = unpack(gguf_keys(assets.gguf("llama-spm"))["tokenizer.ggml.tokens"])[3:259]
    known = sorted(set(CHARACTERS) - set("€\x01"))
    return [*pieces, *known, "\n\n\n", "▁zzyzx"], _pairs(set(known) - {" "})


@cache
def _keys(byte_level):
    pieces, merges = _byte_level() if byte_level else _characters()
    pieces = list(dict.fromkeys([*pieces, *map("".join, merges)]))
    kinds = [6 if piece.startswith("<0x") else 1 for piece in pieces]
    return {
        "tokenizer.ggml.tokens": pack([*pieces, *ADDED]),
        "tokenizer.ggml.token_type": [*kinds, *ADDED.values()],
        "tokenizer.ggml.merges": pack(list(map(" ".join, merges))),
        "tokenizer.ggml.bos_token_id": None,
        "tokenizer.ggml.eos_token_id": None,
        "tokenizer.ggml.unknown_token_id": len(pieces) + len(ADDED) - 1,
    }


def write(name, target, changes=()):
    """A cut-down copy of GPT-2's GGUF with this `pre`, and with further keys changed."""
    keys = gguf_keys(assets.gguf("gpt-2")) | _keys(name not in _NOT_BYTE_LEVEL)
    if name == "whitespace":  # With the model gpt2, llama.cpp aborts on two spaces.
        keys["tokenizer.ggml.model"] = "whitespace"
    target.write_bytes(gguf_bytes(keys | {"tokenizer.ggml.pre": name} | dict(changes)))
    return target
