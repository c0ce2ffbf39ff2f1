"""The formats that the core reads. Plugins bring more."""

from dataclasses import replace

from tokkit.formats import gguf, sentencepiece, tiktoken, tokenizer_json, tokkit_json, tqm, vocab

_FORMATS = (
    gguf.FORMAT,
    sentencepiece.FORMAT,
    tiktoken.FORMAT,
    tokenizer_json.FORMAT,
    tokkit_json.FORMAT,
    tqm.FORMAT,
    vocab.VOCAB_JSON,
    vocab.VOCAB_TXT,
)
FORMATS = tuple(replace(each, specificity=10) for each in _FORMATS)
