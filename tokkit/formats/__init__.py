"""The formats that the core reads. Plugins bring more."""

from tokkit.formats import tokenizer_json, tqm, vocab

FORMATS = (tokenizer_json.FORMAT, tqm.FORMAT, vocab.VOCAB_JSON, vocab.VOCAB_TXT)
