"""Precompiled character maps, made by sentencepiece."""

import tempfile
from functools import cache
from pathlib import Path

from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2


@cache
def nmt_nfkc():
    """The map that most SentencePiece models have."""
    return _charsmap(SentencePieceNormalizer(rule_name="nmt_nfkc"))


def build(rules):
    """The map that replaces each key of `rules` by its value."""
    lines = ["\t".join(" ".join(f"{ord(c):X}" for c in s) for s in rule) for rule in rules.items()]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "rules.tsv")
        table.write_text("\n".join(lines))
        return _charsmap(SentencePieceNormalizer(rule_tsv=str(table)))


def _charsmap(normalizer):
    spec = sentencepiece_model_pb2.NormalizerSpec.FromString(
        normalizer.serialized_normalizer_spec()
    )
    return spec.precompiled_charsmap
