"""Marian (OPUS-MT). SentencePiece cuts the text, and vocab.json gives the pieces their ids."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import cache, partial
from itertools import pairwise

from tokkit import Family, Format, Source, Spec, Tokenizer, TokkitError, hookimpl, load
from tokkit.spec import Join, PythonDecoder, PythonModel, Replace, Split, Trim
from tokkit_plugins.toolkit.classes import folder_format
from tokkit_plugins.toolkit.conventions import frame

TOKKIT_API_VERSION = 1

FILES = ("vocab.json", "source.spm", "target.spm")
ROLES = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
LANGUAGE_CODE = r">>[\s\S]*?<<"

bare_model = cache(lambda spm: Tokenizer(Spec(model=load(b64decode(spm)).spec.model)))


def cut(word: str, vocabulary: Mapping[str, int], spm: str) -> list[str]:
    """Text that SentencePiece does not know may still be in vocab.json, so it keeps its text."""
    if code := re.fullmatch(f"▁({LANGUAGE_CODE})", word):
        return [code[1]]
    return [word[start:end] for start, end in bare_model(spm).tokenize(word).offsets]


def space_after_controls(pieces: list[str]) -> list[str]:
    pairs = pairwise(["", *pieces])
    return [f" {piece.lstrip()}" if before in ROLES.values() else piece for before, piece in pairs]


def build(source: Source) -> Spec:
    vocabulary, *files = (source.metadata[name] for name in FILES)
    normalizers, for_target = (load(file).spec.normalizers for file in files)
    if source.config.get("separate_vocabs") or normalizers != for_target:
        raise TokkitError("tokkit-marian needs both languages to share vocabulary and normalizer.")
    by_id = {id_: piece for piece, id_ in json.loads(vocabulary).items()}
    pieces = [by_id[id_] for id_ in range(len(by_id))]
    stage = partial(PythonModel, pieces=pieces, unk_id=pieces.index("<unk>"), function=cut)
    model, target = (stage(arguments={"spm": b64encode(file).decode()}) for file in files)
    splitters = [Split(pattern=f"^{LANGUAGE_CODE}"), *normalizers]
    spaces = Replace(pattern="▁", content=" "), PythonDecoder(function=space_after_controls)
    decoders = *spaces, Join(), Trim(start=1, stop=1)
    spec = Spec(splitters=splitters, model=model, target_model=target, decoders=decoders)
    return frame(spec, roles=ROLES, single="$A </s>", pair="$A $B </s>")


@hookimpl
def tokkit_formats() -> list[Format]:
    return [folder_format("marian", "MarianTokenizer", *FILES, model_type="marian")]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="marian", build=build, functions=[cut, space_after_controls])]
