"""Mistral's tekken.json: a byte-level BPE whose first ids are control tokens."""

import json
from base64 import b64decode
from typing import BinaryIO

from tokkit import Claim, Family, Format, Source, Spec, TokkitError, hookimpl
from tokkit.spec import AddedToken, ByteLevel, ScoredBPE, Split, bytes_to_piece

TOKKIT_API_VERSION = 1


def matches(file: BinaryIO) -> bool:
    head = file.read(4096)
    text = head.decode(json.detect_encoding(head), "replace")
    return '"default_num_special_tokens"' in text or '"token_bytes"' in text


def read(file: BinaryIO) -> Source:
    data = json.load(file)
    config, ranks = data["config"], data["vocab"]
    size, reserved = config["default_vocab_size"], config["default_num_special_tokens"]
    # Never trust a number from a file with an allocation.
    if not (0 < reserved <= len(ranks) and 0 < size - reserved <= len(ranks)):
        raise TokkitError("its sizes do not fit its vocabulary. Download it again.")
    return Source(
        pieces=[bytes_to_piece(b64decode(r["token_bytes"])) for r in ranks[: size - reserved]],
        metadata={**config, "special_tokens": data.get("special_tokens")},
    )


@hookimpl
def tokkit_formats() -> list[Format]:
    return [Format(name="tekken", matches=matches, read=read, filenames=["tekken*.json"])]


# Files up to version 7 need not list their control tokens.
EARLY_VERSIONS = ("v1", "v2", "v3", "v7")
EARLY_CONTROLS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)


def control_tokens(source: Source) -> list[str]:
    if listed := source.metadata["special_tokens"]:
        names = [token["token_str"] for token in listed]
    elif source.metadata["version"] in EARLY_VERSIONS:
        names = EARLY_CONTROLS.split()
    else:
        raise TokkitError("it does not list its special_tokens. Download it again.")
    spare = range(len(names), source.metadata["default_num_special_tokens"])
    return [*names, *(f"<SPECIAL_{id_}>" for id_ in spare)]


def claim(source: Source) -> Claim | None:
    return Claim(reason="it is a tekken.json") if source.format == "tekken" else None


def build(source: Source) -> Spec:
    controls = control_tokens(source)
    ids = {text: id_ for id_, text in enumerate(controls)}
    pieces = [""] * len(controls) + list(source.pieces)
    scores = [-float(id_) for id_ in range(len(pieces))]
    words = Split(pattern=source.metadata["pattern"], behavior="removed", invert=True)
    return Spec(
        model=ScoredBPE(pieces=pieces, scores=scores, ignore_merges=True),
        splitters=[words, ByteLevel()],
        decoders=[ByteLevel()],
        added_tokens=[AddedToken(id=id_, text=text, special=True) for text, id_ in ids.items()],
        bos_id=ids["<s>"],
        eos_id=ids["</s>"],
        pad_id=ids["<pad>"],
        unk_id=ids["<unk>"],
        stop_ids=frozenset([ids["</s>"]]),
        add_bos=True,
    )


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="tekken", claim=claim, build=build)]
