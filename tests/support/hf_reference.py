"""`tokenizers`, the reference for tokenizer.json, set up to be compared with tokkit."""

import json
from functools import cache
from pathlib import Path

import tokenizers

from support import assets

REPOSITORIES = (
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "openai/whisper-tiny",
    "HuggingFaceTB/SmolLM3-3B",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
)


class Reference:
    """The tokenizer in a tokenizer.json, given as its path or its text."""

    def __init__(self, source):
        text = source.read_text(encoding="utf-8") if isinstance(source, Path) else source
        self.tokenizer = tokenizers.Tokenizer.from_str(text)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if isinstance(self.tokenizer.model, tokenizers.models.Unigram):
            # Its JSON parser misreads the last digit of many scores, which changes ties.
            model = json.loads(text)["model"]
            self.tokenizer.model = tokenizers.models.Unigram(
                [tuple(entry) for entry in model["vocab"]],
                model.get("unk_id"),
                model.get("byte_fallback", False),
            )
        added = self.tokenizer.get_added_tokens_decoder()
        self.control_tokens = {id_: token.content for id_, token in added.items() if token.special}

    def tokenize(self, text, pair=None, *, parse_special=False, add_special_tokens=True):
        """A `tokenizers.Encoding`."""
        self.tokenizer.encode_special_tokens = not parse_special
        try:
            return self.tokenizer.encode(text, pair, add_special_tokens=add_special_tokens)
        finally:
            # Other tests use the same tokenizer directly.
            self.tokenizer.encode_special_tokens = False

    def encode(self, text, **options):
        return self.tokenize(text, **options).ids

    def decode(self, ids, *, skip_special=False):
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special)


@cache
def reference(repository):
    return Reference(assets.hub(repository) / "tokenizer.json")


TINY_PIECES = (*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab", "Ġab", "12")
"""Every byte and three merged pieces. `<s>`, `</s>` and `<end>` follow, as ids 259 to 261."""


def added_token(id_, content, **flags):
    """An entry of `added_tokens`."""
    unset = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": id_, "content": content, **unset, **flags}


def tiny(**sections):
    """A small byte-level tokenizer.json as a dict, with any of its sections replaced."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    controls = enumerate(("<s>", "</s>", "<end>"), len(TINY_PIECES))
    return {
        "version": "1.0",
        "added_tokens": [added_token(id_, text, special=True) for id_, text in controls],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: id_ for id_, piece in enumerate(TINY_PIECES)},
            "merges": [["a", "b"], ["Ġ", "ab"], ["1", "2"]],
        },
        **sections,
    }


def dumped(content):
    """The bytes of a JSON file."""
    return json.dumps(content, ensure_ascii=False, indent=1).encode()
