"""Stages as normalizers, pre-tokenizers and decoders. One without any counterpart is left out."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tokkit import spec
from tokkit.formats.tokenizer_json import equivalents
from tokkit.patterns import escape
from tokkit.patterns.translation import literal, translate

Component: TypeAlias = dict[str, Any]

_BEHAVIORS = {behavior: name for name, behavior in equivalents.BEHAVIORS.items()}
_NOT_FIRST_IN_DECOMPOSITION = "[\\p{M}\u1161-\u1175\u11a8-\u11c2]"
"""Marks, and the vowels and final consonants of Korean syllables."""


def normalizer(stages: Sequence[object]) -> Component | None:
    found = _components(stages, equivalents.NORMALIZERS, _normalizers)
    return sequence("normalizers", found)


def pre_tokenizer(stages: Sequence[object]) -> Component | None:
    match stages:
        case [*others, spec.Split(behavior="isolated") as split, last] if last == spec.ByteLevel():
            if split.pattern == equivalents.BYTE_LEVEL_SPLIT.pattern:
                stages = [*others, spec.ByteLevel(split=equivalents.BYTE_LEVEL_SPLIT)]
    fixed = equivalents.PRE_TOKENIZERS
    return sequence("pretokenizers", _components(stages, fixed, _pre_tokenizers))


def decoder(stages: Sequence[object]) -> Component | None:
    if list(stages) == [equivalents.NO_DECODER]:
        return None
    found = _components(stages or [spec.Join()], equivalents.DECODERS, _decoders)
    return sequence("decoders", found)


def byte_level(add_prefix_space: bool, use_regex: bool) -> Component:
    options = {"add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _components(
    stages: Sequence[object], fixed: Sequence[tuple[Component, tuple[object, ...]]], write: Any
) -> Iterator[Component]:
    rest = tuple(stages)
    while rest:
        for component, run in fixed:
            if rest[: len(run)] == run:
                yield component
                rest = rest[len(run) :]
                break
        else:
            yield from write(rest[0])
            rest = rest[1:]


def sequence(key: str, components: Iterable[Component]) -> Component | None:
    found = list(components)
    return {"type": "Sequence", key: found} if len(found) > 1 else next(iter(found), None)


def _pattern(stage: spec.Replace | spec.Split) -> Component:
    if (text := literal(stage.pattern, syntax=stage.syntax)) is not None:
        return {"String": text}
    return {
        "Regex": translate(
            stage.pattern, unicode=stage.unicode, source=stage.syntax, target="oniguruma"
        )
    }


def _replace(stage: spec.Replace) -> Component:
    return {"type": "Replace", "pattern": _pattern(stage), "content": stage.content}


def _metaspace(stage: spec.Metaspace) -> Component:
    return {
        "type": "Metaspace",
        "replacement": stage.replacement,
        "prepend_scheme": stage.prepend,
        "split": stage.split,
    }


def _normalizers(stage: object) -> Iterator[Component]:
    match stage:
        case spec.UnicodeForm(form=form):
            yield {"type": form}
        case spec.BaseCharacters():
            yield {"type": "NFD"}
            yield _replace(spec.Replace(pattern=_NOT_FIRST_IN_DECOMPOSITION, content=""))
        case spec.Lowercase(simple=simple):
            if simple:
                yield _replace(spec.Replace(pattern="İ", content="i"))
            yield {"type": "Lowercase"}
        case spec.BertNormalizer():
            yield {
                "type": "BertNormalizer",
                "clean_text": stage.clean_text,
                "handle_chinese_chars": stage.pad_chinese,
                "strip_accents": stage.strip_accents,
                "lowercase": stage.lowercase,
            }
        case spec.Replace():
            yield _replace(stage)
        case spec.Strip(characters=None):
            yield {"type": "Strip", "strip_left": stage.left, "strip_right": stage.right}
        case spec.Strip(characters=str(characters)) if characters and (stage.left or stage.right):
            run = f"[{escape(characters)}]+"
            ends = [f"^{run}"] * stage.left + [f"{run}$"] * stage.right
            yield _replace(spec.Replace(pattern="|".join(ends), content=""))
        case spec.Prepend(text=text) if text:
            yield {"type": "Prepend", "prepend": text}
            if stage.unless_present:
                yield _replace(spec.Replace(pattern="^" + escape(text * 2), content=text))
        case spec.Precompiled(charsmap=charsmap):
            yield {"type": "Precompiled", "precompiled_charsmap": b64encode(charsmap).decode()}


def _pre_tokenizers(stage: object) -> Iterator[Component]:
    match stage:
        case spec.Split(unicode="9.0") if stage == equivalents.unicode_scripts():
            yield {"type": "UnicodeScripts"}
        case spec.Split():
            yield {
                "type": "Split",
                "pattern": _pattern(stage),
                "behavior": _BEHAVIORS[stage.behavior],
                "invert": stage.invert,
            }
        case spec.ByteLevel(add_prefix_space=prefix, split=None | equivalents.BYTE_LEVEL_SPLIT):
            yield byte_level(add_prefix_space=prefix, use_regex=stage.split is not None)
        case spec.ByteLevel():
            if stage.add_prefix_space:
                # The space has to come before the split, and only Metaspace can put it there.
                yield _metaspace(spec.Metaspace(replacement=" ", split=False))
            yield from _pre_tokenizers(stage.split)
            yield from _pre_tokenizers(replace(stage, add_prefix_space=False, split=None))
        case spec.Metaspace():
            yield _metaspace(stage)


def _decoders(stage: object) -> Iterator[Component]:
    match stage:
        case spec.ByteLevel():
            yield byte_level(add_prefix_space=True, use_regex=True)
        case spec.Metaspace():
            yield _metaspace(stage)
        case spec.Replace():
            yield _replace(stage)
        case spec.Join():
            yield {"type": "Fuse"}
        case spec.Trim(character=character, start=start, stop=stop):
            yield {"type": "Strip", "content": character, "start": start, "stop": stop}
        case spec.DropPrefixSpace():
            yield {"type": "Fuse"}
            yield from _decoders(spec.Trim(start=1))
        case spec.WordPieceDecoder(prefix=prefix, cleanup=cleanup):
            yield {"type": "WordPiece", "prefix": prefix, "cleanup": cleanup}
        case spec.SuffixDecoder(suffix=suffix):
            yield {"type": "BPEDecoder", "suffix": suffix}
        case spec.CTCDecoder(pad_token=pad, word_delimiter=word, cleanup=clean):
            yield {"type": "CTC", "pad_token": pad, "word_delimiter_token": word, "cleanup": clean}
