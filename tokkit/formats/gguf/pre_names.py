"""Chooses a GGUF's `tokenizer.ggml.pre`: of the names that families know, the one that fits."""

import warnings
from collections.abc import Mapping, Sequence

from tokkit.errors import TokkitError
from tokkit.hookspecs import WriteContext
from tokkit.spec import Spec, WordLevel
from tokkit.spec.source import Source
from tokkit.tokenizer import Tokenizer, probes

RANKED = "gpt2"
"""The format's word for BPE by rank."""


def pre_name(spec: Spec, known: Mapping[str, str], context: WriteContext) -> str:
    """The name under which text is split most nearly as the Spec splits it.

    Of equally good names, that of the Spec's own GGUF comes first, and then its family's.
    """
    families = sorted(context.families, key=lambda family: family.name != spec.family)
    names = [
        *([known["pre"]] if "pre" in known else []),
        *(family.gguf_pre for family in families if family.gguf_pre),
        *(name for family in families for name in family.other_gguf_pres),
    ]
    usual = [family.gguf_pre for family in families if family.name == spec.family]
    rare = [text for texts in probes.UNUSUAL.values() for text in texts]
    wanted = _words(spec, probes.ORDINARY)
    wanted_rare = _words(spec, rare)

    best, best_fit, tried = None, (-1, False, -1), []
    for name in names:
        own = name == known.get("pre")
        meaning = _meaning(known.get("model", RANKED) if own else RANKED, name, context)
        if meaning is None or meaning.is_byte_level != spec.is_byte_level:
            continue
        whole = _takes_whole(meaning) == _takes_whole(spec)
        if (signature := (meaning.normalizers, meaning.splitters, whole)) in tried:
            continue
        tried.append(signature)
        ordinary = _agreement(meaning, probes.ORDINARY, wanted)
        if ordinary == len(wanted) and whole and (own or name in usual):
            return name
        if (ordinary, whole) >= best_fit[:2]:
            fit = (ordinary, whole, _agreement(meaning, rare, wanted_rare))
            best, best_fit = max((best, best_fit), (name, fit), key=lambda pair: pair[1])
    # A plugin that is not at hand may still be what the file's own name is for.
    if known.get("pre") and not usual:
        return known["pre"]
    if best is None:
        raise TokkitError("no plugin knows a tokenizer.ggml.pre name. Enable one for this family.")
    return best


def _meaning(model: str, name: str, context: WriteContext) -> Spec | None:
    """What the families make of a smallest GGUF with this name."""
    metadata = {"tokenizer.ggml.pre": name}
    source = Source(format="gguf", model=model, pieces=["a"], merges=[], metadata=metadata)
    try:
        with warnings.catch_warnings(action="ignore"):
            return context.build(source)
    except TokkitError:
        return None


def _takes_whole(spec: Spec) -> bool:
    return bool(getattr(spec.model, "ignore_merges", False))


def _agreement(spec: Spec, texts: Sequence[str], wanted: Sequence[object]) -> int:
    return sum(a == b for a, b in zip(_words(spec, texts), wanted, strict=True))


def _words(spec: Spec, texts: Sequence[str]) -> list[object]:
    """Where each text's words lie. With a model that knows no word, each is one token."""
    model = WordLevel(pieces=["unknown"], unk_id=0)
    splitting = Spec(model=model, normalizers=spec.normalizers, splitters=spec.splitters)
    tok = Tokenizer(splitting, engine="python", cache_size=0)
    return [tok.tokenize(text).offsets for text in texts]
