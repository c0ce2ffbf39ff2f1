"""Turns a block into ids. This is all that a thread or a Dask worker does."""

import io
import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np

from tokkit.corpus.blocks import OTHER_ENCODING, BadRecord, Block, Encoded, Lines, Part, Records
from tokkit.corpus.manifest import Settings
from tokkit.tokenizer import Tokenizer

_JSON_KINDS = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}


def dtype_for(tok: Tokenizer) -> Any:
    return "uint16" if tok.vocab_size <= 1 << 16 else "uint32"


def encode(tok: Tokenizer, settings: Settings, block: Block) -> Encoded:
    encode_batch = partial(tok.encode_batch, parse_special=settings.parse_special, threads=1)
    bad: list[BadRecord] = []
    if isinstance(block, Part):
        ids = encode_batch(
            [block.context + block.text],
            add_bos=False if block.context else settings.add_bos,
            add_eos=settings.add_eos if block.is_last else False,
        ).ids
        if block.context:
            ids = ids[len(encode_batch([block.context], add_bos=False, add_eos=False).ids) :]
        ends = np.array([len(ids)] * block.is_last, np.int64)
        numbers = np.ones_like(ends)
    else:
        texts = _records(block, settings.field)
        numbers = np.arange(block.first, block.first + len(texts))
        if set(map(type, texts)) != {str}:
            bad = [text for text in texts if isinstance(text, BadRecord)]
            numbers = numbers[np.array([isinstance(text, str) for text in texts], bool)]
            texts = [text for text in texts if isinstance(text, str)]
        batch = encode_batch(texts, add_bos=settings.add_bos, add_eos=settings.add_eos)
        ids, ends = batch.ids, batch.offsets[1:]
    return Encoded(
        input=block.input,
        position=block.position,
        ids=ids.astype(dtype_for(tok), copy=False),
        ends=ends,
        numbers=numbers,
        bad=bad,
    )


def _records(block: Block, field: str) -> list[Any]:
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
        except (ValueError, RecursionError):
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
        return BadRecord(number, f"not valid UTF-8 ({OTHER_ENCODING})")


def _parse_slowly(line: bytes, number: int, field: str) -> str | BadRecord | None:
    """Parse a line that msgspec refused. `json` accepts NaN and lone surrogates."""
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
        return BadRecord(number, f"no field {field!r} (it has {names}: choose with field=...)")
    if not isinstance(value := record[field], str):
        kind = _JSON_KINDS.get(type(value), "a number")
        return BadRecord(number, f"{field!r} is {kind}, not a string")
    return value
