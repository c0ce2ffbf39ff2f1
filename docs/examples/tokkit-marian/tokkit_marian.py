"""Marian (OPUS-MT). SentencePiece cuts the text, and vocab.json gives the pieces their ids."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any, BinaryIO

import tokkit
from tokkit import Family, Format, Source, Spec, Tokenizer, TokkitError, hookimpl
from tokkit.spec import Join, PythonDecoder, PythonModel, Replace, Slot, Split, Trim
from tokkit_plugins.toolkit.conventions import control_tokens

TOKKIT_API_VERSION = 1

MODELS = ("source.spm", "target.spm")
CONTROLS = ("</s>", "<unk>", "<pad>")
LANGUAGE_CODE = r">>[\s\S]*?<<"


@cache
def bare_model(spm: str) -> Tokenizer:
    return Tokenizer(Spec(model=tokkit.load(b64decode(spm)).spec.model))


def cut(word: str, vocabulary: Mapping[str, int], spm: str) -> list[str]:
    """Text that SentencePiece does not know may still be in vocab.json, so it keeps its text."""
    if code := re.fullmatch(f"▁({LANGUAGE_CODE})", word):
        return [code[1]]
    return [word[start:end] for start, end in bare_model(spm).tokenize(word).offsets]


def space_after_controls(pieces: list[str]) -> list[str]:
    pairs = pairwise(["", *pieces])
    return [f" {piece.lstrip()}" if before in CONTROLS else piece for before, piece in pairs]


def build(source: Source) -> Spec:
    files = [source.metadata[name] for name in MODELS]
    normalizers, for_target = (tokkit.load(file).spec.normalizers for file in files)
    if source.config.get("separate_vocabs") or normalizers != for_target:
        raise TokkitError("tokkit-marian needs both languages to share vocabulary and normalizer.")
    ids = {text: source.pieces.index(text) for text in CONTROLS}
    eos, unk, pad = ids.values()
    model = partial(PythonModel, pieces=source.pieces, unk_id=unk, function=cut)
    models = [model(arguments={"spm": b64encode(file).decode()}) for file in files]
    spaces = [Replace(pattern="▁", content=" "), PythonDecoder(function=space_after_controls)]
    return Spec(
        splitters=[Split(pattern=f"^{LANGUAGE_CODE}"), *normalizers],
        model=models[0],
        target_model=models[1],
        decoders=[*spaces, Join(), Trim(start=1, stop=1)],
        added_tokens=control_tokens(ids),
        eos_id=eos,
        unk_id=unk,
        pad_id=pad,
        add_eos=True,
        pair_template=[Slot(content=content) for content in ("A", "B", eos)],
    )


def read(file: BinaryIO) -> Source:
    pieces = {id_: piece for piece, id_ in json.load(file).items()}
    return Source(pieces=[pieces[id_] for id_ in range(len(pieces))])


def is_marian(config: Mapping[str, Any]) -> bool:
    return config.get("tokenizer_class", config.get("model_type")) in ("MarianTokenizer", "marian")


@hookimpl
def tokkit_formats() -> list[Format]:
    marian = Format(
        name="marian",
        matches_config=is_marian,
        filenames=["vocab.json"],
        read=read,
        companions=dict.fromkeys(MODELS),
    )
    return [marian]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="marian", build=build, functions=[cut, space_after_controls])]
