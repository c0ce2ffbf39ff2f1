"""Check a Spec before an engine sees it, so that a bad one is an error that names its fault."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from tokkit import limits
from tokkit.decoding.table import fits_table
from tokkit.engine.vocabulary import vocabulary_size
from tokkit.errors import TokkitError
from tokkit.spec import (
    BPE,
    AddedToken,
    ByteLevel,
    Decoder,
    DropPrefixSpace,
    Metaspace,
    Model,
    Normalizer,
    ScoredBPE,
    Slot,
    Spec,
    Splitter,
    Trim,
    Unigram,
)


def validate(spec: Spec) -> None:
    """Raise a TokkitError unless both engines can run the Spec."""
    _check_items("spec", [spec], Spec)
    _check_items("model", [spec.model], Model)
    _check_items("added_tokens", spec.added_tokens, AddedToken)
    _check_stages(spec)
    _check_model(spec.model)
    _check_texts("an added token", [token.text for token in spec.added_tokens])
    _require(all(token.text for token in spec.added_tokens), "an added token is empty")
    _check_ids("added_tokens", (token.id for token in spec.added_tokens), limits.MAX_VOCABULARY)

    size = vocabulary_size(spec)
    _require(size > 0, "the vocabulary is empty")
    for role in ("bos_id", "eos_id", "pad_id", "unk_id"):
        _check_ids(role, {getattr(spec, role)} - {None}, size)
    _check_ids("named_ids", spec.named_ids.values(), size)
    _check_ids("stop_ids", spec.stop_ids, size)
    _check_ids("silent_ids", spec.silent_ids, size)
    _check_template("template", spec.template, ["A"], size)
    _check_template("pair_template", spec.pair_template, ["A", "B"], size)


def _check_stages(spec: Spec) -> None:
    for name, stages, kind in (
        ("normalizers", spec.normalizers, Normalizer | ByteLevel),
        ("splitters", spec.splitters, Splitter | Normalizer),
        ("decoders", spec.decoders, Decoder),
    ):
        _check_items(name, stages, kind)
        _require(len(stages) <= limits.MAX_STAGES, f"it has over {limits.MAX_STAGES} {name}")
    for stage in (*spec.normalizers, *spec.splitters, *spec.decoders):
        match stage:
            case Metaspace(replacement=character) | Trim(character=character):
                _require(len(character) == 1, f"{stage} needs exactly one character")
            case ByteLevel(split=split) if split is not None:
                _check_items("ByteLevel.split", [split], Splitter)
    for stage in spec.normalizers:
        plain = not isinstance(stage, ByteLevel) or stage == ByteLevel()
        _require(plain, "ByteLevel takes no options among the normalizers")
    drops = [i for i, decoder in enumerate(spec.decoders) if isinstance(decoder, DropPrefixSpace)]
    _require(
        not drops or (drops == [len(spec.decoders) - 1] and fits_table(spec.decoders)),
        "DropPrefixSpace must come last, after decoders that work piece by piece",
    )


def _check_model(model: Model) -> None:
    size = len(model.pieces)
    _require(size <= limits.MAX_VOCABULARY, f"it has over {limits.MAX_VOCABULARY} pieces")
    _check_texts("a piece", model.pieces)
    _check_ids("the model's unk_id", {model.unk_id} - {None}, size)
    _check_ids("the model's reserved", model.reserved, size)
    if isinstance(model, ScoredBPE | Unigram):
        _require(len(model.scores) == size, f"it has {size} pieces but {len(model.scores)} scores")
        scores = [*model.scores, *([model.unk_score] if isinstance(model, Unigram) else [])]
        try:
            numbers = not any(map(math.isnan, scores))
        except (TypeError, OverflowError):
            numbers = False
        _require(numbers, "a score is not a number")
    if isinstance(model, BPE):
        _require(len(model.merges) <= limits.MAX_MERGES, f"it has over {limits.MAX_MERGES} merges")
        affixed = model.continuing_prefix or model.end_suffix
        _require(not (affixed and model.merge_unknown), "a BPE with affixes cannot merge_unknown")


def _check_template(name: str, template: Sequence[Slot], texts: list[str], size: int) -> None:
    _check_items(name, template, Slot)
    found = sorted(slot.content for slot in template if isinstance(slot.content, str))
    _require(not template or found == texts, f"{name} must hold {' and '.join(texts)} once")
    _check_ids(name, (slot.content for slot in template if not isinstance(slot.content, str)), size)


def _check_texts(what: str, texts: Sequence[str]) -> None:
    try:
        "".join(texts).encode()
    except TypeError:
        _require(False, f"{what} is not a str (spell bytes with tokkit.spec.bytes_to_piece)")
    except UnicodeEncodeError:
        _require(False, f"{what} holds a lone surrogate")
    longest = max(map(len, texts), default=0)
    _require(
        longest <= limits.MAX_TOKEN_LENGTH,
        f"{what} has {longest} characters, and the limit is {limits.MAX_TOKEN_LENGTH}",
    )


def _check_ids(name: str, ids: Iterable[object], size: int) -> None:
    for id_ in ids:
        if not (isinstance(id_, int) and 0 <= id_ < size):
            _require(False, f"{name} has the id {id_!r}, which is not between 0 and {size - 1}")


def _check_items(name: str, items: Sequence[Any], kind: type | UnionType) -> None:
    """Each item is of the kind, and its plain fields have the types that they declare."""
    _require(isinstance(items, Sequence), f"{name} must be a tuple or a list")
    for item in items:
        if not isinstance(item, kind):
            _require(False, f"{type(item).__name__} does not belong in {name}")
        for field, annotation in _plain_fields(type(item)):
            value = getattr(item, field)
            if not _is_a(value, annotation):
                choices = get_args(annotation) if get_origin(annotation) is Literal else ()
                wanted = f"one of {choices}" if choices else f"a valid {annotation.__name__}"
                _require(False, f"{type(item).__name__}.{field} is {value!r:.60}, not {wanted}")


@cache
def _plain_fields(cls: type) -> list[tuple[str, Any]]:
    return [
        (field.name, field.type)
        for field in dataclasses.fields(cls)
        if field.type in (str, int, bool, bytes) or get_origin(field.type) is Literal
    ]


def _is_a(value: object, annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    if isinstance(value, str) and not value.isascii():
        return annotation is str and not any("\ud800" <= char <= "\udfff" for char in value)
    return isinstance(value, annotation)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise TokkitError(f"invalid tokenizer: {fault}.")
