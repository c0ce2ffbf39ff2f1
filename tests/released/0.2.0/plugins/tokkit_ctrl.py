"""CTRL. Its BPE may merge its way to a piece that vocab.json lacks, so the model is Python."""

import json
from collections.abc import Mapping
from itertools import pairwise

from tokkit import Family, Format, Source, Spec, hookimpl
from tokkit.spec import PythonDecoder, PythonModel, Split
from tokkit_plugins.toolkit import classes, conventions

TOKKIT_API_VERSION = 1

FILES = ("vocab.json", "merges.txt")


def cut(word: str, vocabulary: Mapping[str, int], ranks: dict[str, int]) -> list[str]:
    """merges.txt marks a word's last piece with `</w>`. vocab.json marks the others with `@@`."""
    parts = [*word[:-1], word[-1] + "</w>"]
    while pairs := ranks.keys() & map(" ".join, pairwise(parts)):
        best, merged = min(pairs, key=ranks.__getitem__), parts[:1]
        for part in parts[1:]:
            if f"{merged[-1]} {part}" == best:
                merged[-1] += part
            else:
                merged.append(part)
        parts = merged
    return [*(part + "@@" for part in parts[:-1]), parts[-1].removesuffix("</w>")]


def join(pieces: list[str]) -> list[str]:
    return [" ".join(pieces).replace("@@ ", "").strip()]


def build(source: Source) -> Spec:
    vocab, merges = (source.metadata[name].decode("utf-8-sig") for name in FILES)
    ids = json.loads(vocab)
    by_id = {id_: piece for piece, id_ in ids.items()}
    ranks = {merge.strip(): rank for rank, merge in enumerate(merges.split("\n")[1:])}
    model = PythonModel(
        pieces=[by_id[id_] for id_ in range(len(ids))],
        unk_id=ids["<unk>"],
        function=cut,
        arguments={"ranks": ranks},
    )
    words = Split(pattern=r"\S+\n?", behavior="removed", invert=True)
    spec = Spec(splitters=[words], model=model, decoders=[PythonDecoder(function=join)])
    return conventions.frame(spec, roles={"unk": "<unk>"}, single="$A", pair="$A $B")


@hookimpl
def tokkit_formats() -> list[Format]:
    return [classes.folder_format("ctrl", "CTRLTokenizer", *FILES, model_type="ctrl")]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="ctrl", build=build, functions=[cut, join])]
