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
        return self.tokenizer.encode(text, pair, add_special_tokens=add_special_tokens)

    def encode(self, text, **options):
        return self.tokenize(text, **options).ids

    def decode(self, ids, *, skip_special=False):
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special)


@cache
def reference(repository):
    return Reference(assets.hub(repository) / "tokenizer.json")
