"""Parses the lines of a block into records, and says what is wrong with a bad one."""

import io
import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec

from tokkit.corpus.blocks import BadRecord, Block, Lines, Records, encoding_hint
from tokkit.errors import python_or_cli

_KINDS = {
    type(None): "null",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def kind_of(value: object) -> str:
    """What JSON calls a value's type."""
    return _KINDS.get(type(value), "a number")


def numbered_lines(block: Block) -> Iterator[tuple[int, bytes | BadRecord]]:
    if isinstance(block, Lines):
        return enumerate(io.BytesIO(block.data), block.first)
    assert isinstance(block, Records)
    return ((bad.number, bad) for bad in block.texts if isinstance(bad, BadRecord))


def texts_of(block: Block, field: str) -> list[Any]:
    """For each record its text, a `BadRecord`, or None for a blank line."""
    if isinstance(block, Records):
        return block.texts
    assert isinstance(block, Lines)
    lines = io.BytesIO(block.data).readlines()
    if not block.json:
        return [_decode_line(line, number) for number, line in enumerate(lines, block.first)]
    decode = _decoder(field)
    texts = []
    for line in lines:
        try:
            texts.append(decode(line).text)
        # In msgspec 0.19, a DecodeError is not a ValueError.
        except (msgspec.DecodeError, ValueError, RecursionError):
            texts.append(_parse_slowly(line, block.first + len(texts), field))
    return texts


@cache
def _decoder(field: str) -> Callable[[bytes], Any]:
    """Takes one field from a JSON object, and builds none of the others."""
    # msgspec does not allow these characters in a field's name.
    if any(char in '"\\' or char < " " for char in field):
        return lambda line: msgspec.json.decode(b"")  # Always fails, so `json` parses the line.
    record = msgspec.defstruct("Record", [("text", str)], rename={"text": field}, gc=False)
    return msgspec.json.Decoder(record).decode


def _decode_line(line: bytes, number: int) -> str | BadRecord | None:
    try:
        return line.removesuffix(b"\n").removesuffix(b"\r").decode() or None
    except UnicodeDecodeError:
        return BadRecord(number, f"not valid UTF-8 ({encoding_hint()})")


def _parse_slowly(line: bytes, number: int, field: str) -> str | BadRecord | None:
    """Parse a line that msgspec refused. `json` accepts NaN and lone surrogates."""
    if not isinstance(record := parse_object(line, number, field), dict):
        return record
    if not isinstance(value := record[field], str):
        hint = f" ({_chat_hint()})" if isinstance(value, list) else ""
        return BadRecord(number, f"{field!r} is {kind_of(value)}, not a string{hint}")
    return value


def parse_object(line: bytes, number: int, field: str) -> dict[str, Any] | BadRecord | None:
    """A line's JSON object, which must have this field, or None for a blank line."""
    text = _decode_line(line, number)
    if not isinstance(text, str):
        return text
    # Where files have been joined, a byte-order mark begins a line.
    if not (text := text.removeprefix("\ufeff")).strip():
        return None
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{error.msg.lower()}: column {error.colno}"
        return BadRecord(number, f"not valid JSON ({place}; each line must hold one object)")
    except (ValueError, RecursionError):
        return BadRecord(number, "its JSON nests too deeply, or has too long a number")
    if not isinstance(record, dict):
        return BadRecord(number, "not a JSON object (each line must hold one)")
    if field not in record:
        names = ", ".join(f"{name!r:.40}" for name in list(record)[:10]) or "none"
        is_chat = "messages" in record and field == "text"
        remedy = _chat_hint() if is_chat else f"choose with {python_or_cli('field=...', '--field')}"
        return BadRecord(number, f"no field {field!r} (it has {names}: {remedy})")
    return record


def _chat_hint() -> str:
    return f"for chats, pass {python_or_cli('chat=True', '--chat')}"
