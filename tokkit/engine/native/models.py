"""Hand a Spec's model to the kernel."""

import sys

import _tokkit_kernel as kernel

from tokkit.spec import BPE, PythonModel, ScoredBPE, Spec, Unigram, WordLevel, WordPiece
from tokkit.spec.merges import PackedMerges
from tokkit.spec.vocabulary import hidden_ids


def takes_raw_bytes(spec: Spec) -> bool:
    """Whether the model can work on a word's bytes instead of their byte-level spelling."""
    model = spec.model
    if isinstance(model, BPE) and (model.continuing_prefix or model.end_suffix):
        return False
    plain = isinstance(model, BPE | ScoredBPE) and not model.byte_fallback
    return plain and spec.invalid_utf8 == "replace"


def compile_model(spec: Spec, *, raw_bytes: bool) -> kernel.Model:
    model = spec.model
    vocabulary = (tuple(model.pieces), list(hidden_ids(spec)), model.unk_id)
    match model:
        case BPE():
            whole = model.whole_words
            packed = model.merges if isinstance(model.merges, PackedMerges) else None
            return kernel.bpe(
                *vocabulary,
                raw_bytes,
                model.byte_fallback,
                model.fuse_unk,
                model.ignore_merges,
                packed.data if packed else tuple(model.merges),
                len(model.merges),
                model.repeated_merge == "last",
                model.merge_unknown,
                model.continuing_prefix,
                model.end_suffix,
                [id_ for id_, piece in enumerate(model.pieces) if piece in whole] if whole else [],
            )
        case ScoredBPE():
            return kernel.scored_bpe(
                *vocabulary,
                raw_bytes,
                model.byte_fallback,
                model.fuse_unk,
                model.ignore_merges,
                model.scores,
            )
        case Unigram():
            single = model.precision == "single"
            return kernel.unigram(
                *vocabulary, model.scores, model.unk_score, model.byte_fallback, single
            )
        case WordPiece():
            limit = sys.maxsize if model.max_word_length is None else model.max_word_length
            return kernel.wordpiece(*vocabulary, model.continuing_prefix, min(limit, sys.maxsize))
        case WordLevel():
            return kernel.wordlevel(*vocabulary)
        case PythonModel():
            raise TypeError("the kernel cannot run a PythonModel")
