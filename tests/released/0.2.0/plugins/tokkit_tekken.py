"""Mistral's tekken.json: a byte-level BPE whose first ids are control tokens."""

import json
from base64 import b64decode
from collections.abc import Iterator
from itertools import groupby
from typing import Any, BinaryIO

from tokkit import Claim, Family, Format, Source, Spec, TokkitError, hookimpl
from tokkit.spec import (
    AddedToken,
    ByteLevel,
    ChatPiece,
    PythonChatFormat,
    ScoredBPE,
    Split,
    bytes_to_piece,
)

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
    chat = PythonChatFormat(function=write_chat) if source.metadata["version"] == "v3" else None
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
        chat_format=chat,
    )


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="tekken", claim=claim, build=build, functions=[write_chat])]


# Messages of one role in a row, each with its index. They make one turn.
Run = list[tuple[int, dict[str, Any]]]


def write_chat(
    messages: list[dict[str, Any]], *, tools: list[Any] | None, **_: Any
) -> Iterator[ChatPiece]:
    """Version 3 of Mistral's chat format."""
    runs = [(role, list(run)) for role, run in groupby(enumerate(messages), lambda m: m[1]["role"])]
    system = [item for role, run in runs if role == "system" for item in run]
    turns = [turn for turn in runs if turn[0] != "system"]
    if not turns or turns[0][0] != "user":
        turns.insert(0, ("user", []))
    last_question = [run for role, run in turns if role == "user"][-1]
    yield ChatPiece("<s>", marker=True)
    for role, run in turns:
        if role == "user":
            if run is last_question and tools:
                yield from between("AVAILABLE_TOOLS", [as_json([schema(one) for one in tools])])
            opening = paragraphs(system) if run is last_question else []
            gap = [ChatPiece("\n\n")] if opening else []
            yield from between("INST", [*opening, *gap, *paragraphs(run)])
        elif role == "assistant":
            yield from reply(run)
        elif role == "tool":
            for index, message in run:
                text = "".join(piece.text for piece in paragraphs([(index, message)]))
                result = {"content": parsed(text), "call_id": message["tool_call_id"]}
                yield from between("TOOL_RESULTS", [as_json(result, index)])
        else:
            raise ValueError(f"there is no role {role!r}")


def reply(run: Run) -> list[ChatPiece]:
    """Every piece names the message, since the model generates them all."""
    index, pieces = run[-1][0], paragraphs(run)
    calls = [
        {key: call["function"][key] for key in ("name", "arguments")} | {"id": call["id"]}
        for _, message in run
        for call in message.get("tool_calls", ())
    ]
    if bool(calls) == bool(pieces):
        raise ValueError("a reply needs either text or tool calls")
    if calls:
        pieces = [ChatPiece("[TOOL_CALLS]", True, index), as_json(calls, index)]
    last = pieces.pop()
    return [*pieces, last._replace(text=last.text.rstrip(" ")), ChatPiece("</s>", True, index)]


def paragraphs(run: Run) -> list[ChatPiece]:
    """The texts of some messages, with a blank line between any two."""
    pieces: list[ChatPiece] = []
    for index, message in run:
        content = message["content"]
        texts = [content] if isinstance(content, str) else [part["text"] for part in content]
        for text in filter(None, texts):
            pieces.append(ChatPiece("\n\n" * bool(pieces) + text, message=index))
    return pieces


def between(name: str, pieces: list[ChatPiece]) -> list[ChatPiece]:
    return [ChatPiece(f"[{name}]", marker=True), *pieces, ChatPiece(f"[/{name}]", marker=True)]


def schema(tool: dict[str, Any]) -> dict[str, Any]:
    defaults = {"name": "", "description": "", "parameters": {}}
    function = {key: tool["function"].get(key, default) for key, default in defaults.items()}
    return {"type": "function", "function": function}


def as_json(value: Any, index: int | None = None) -> ChatPiece:
    return ChatPiece(json.dumps(value, ensure_ascii=False), message=index)


def parsed(text: str) -> Any:
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text
