"""The formats that the core reads. Plugins bring more."""

from tokkit.formats import gguf, sentencepiece, tiktoken, tokenizer_json, tokkit_json, tqm, vocab

FORMATS = (
    gguf.FORMAT,
    sentencepiece.FORMAT,
    tiktoken.FORMAT,
    tokenizer_json.FORMAT,
    tokkit_json.FORMAT,
    tqm.FORMAT,
    vocab.VOCAB_JSON,
    vocab.VOCAB_TXT,
)
