"""Bounds on what a tokenizer may ask for. Each lies well above every real tokenizer."""

MAX_VOCABULARY = 1 << 22
"""Ids. The largest real vocabularies have about a million."""

MAX_MERGES = 1 << 23

MAX_TOKEN_LENGTH = 4096
"""Characters in one token."""

MAX_STAGES = 64
"""Normalizers, splitters or decoders in one tokenizer."""
