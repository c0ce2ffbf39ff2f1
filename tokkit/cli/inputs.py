"""Where a command's input comes from: an argument, files or standard input."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tokkit.byte_order import find_mark
from tokkit.cli import output
from tokkit.errors import TokkitError

STDIN = "-"


class Input(NamedTuple):
    name: str
    """What to call it in a message."""
    text: str


def gather(
    arguments: Sequence[str] | None, are_files: bool, encoding: str | None
) -> Iterator[Input]:
    """A command's inputs. Misuse is refused at once, and files are read one at a time."""
    names = list(arguments or [STDIN])
    if are_files or names == [STDIN]:
        return (read(name, encoding) for name in names)
    if len(names) > 1:
        raise TokkitError(
            f"expected one text, but got {len(names)} arguments. Put the text in quotes, or pass "
            "--file if they are files."
        )
    return iter([argument(names[0], encoding)])


def argument(text: str, encoding: str | None = None) -> Input:
    """The text of an argument."""
    if names_a_file(text):
        output.warn(f"{text!r} is taken as the text itself. To read that file, pass --file.")
    try:
        text.encode()
    except UnicodeEncodeError:
        text = _decode("the argument", os.fsencode(text), encoding)
    return Input("the argument", text)


def read(name: str, encoding: str | None = None, *, is_json: bool = False) -> Input:
    """The text of a file, or of standard input for `-`, with its own line ends."""
    if name == STDIN:
        name, data = "standard input", _standard_input()
    else:
        data = path(name).read_bytes()
    if is_json and not encoding:
        encoding = json.detect_encoding(data)
    return Input(name, _decode(name, data, encoding))


def path(name: str) -> Path:
    """The path that a name stands for, also where the shell has left a `~` in it."""
    try:
        return Path(name).expanduser()
    except RuntimeError:
        return Path(name)


def names_a_file(text: str) -> bool:
    try:
        return path(text).exists() and not path(text).is_dir()
    except OSError:  # It is too long for a name.
        return False


def _standard_input() -> bytes:
    if sys.stdin is None:
        raise TokkitError("standard input is closed. Give the input as an argument or a file.")
    if sys.stdin.isatty():
        print("tokkit: reading standard input. End it with Ctrl-D.", file=sys.stderr)
    return sys.stdin.buffer.read()


def _decode(name: str, data: bytes, encoding: str | None) -> str:
    marked, skipped = find_mark(data)
    codec = marked or encoding or "utf-8"
    try:
        text = data[skipped:].decode(codec)
    except LookupError:
        raise TokkitError(
            f"unknown encoding {codec!r}. Try utf-8, utf-16, cp1252 or shift_jis."
        ) from None
    except UnicodeError as error:
        place = (
            f" at byte {skipped + error.start:,}" if isinstance(error, UnicodeDecodeError) else ""
        )
        raise TokkitError(
            f"{name}: not valid {codec.upper()}{place}. Name its encoding, as in "
            "--encoding cp1252, or save it as UTF-8."
        ) from None
    if "\0" in text and not (encoding or marked):
        output.warn(
            f"{name} holds NUL characters, and was read as UTF-8. If it is UTF-16, pass "
            "--encoding utf-16-le or utf-16-be; if not, --encoding utf-8."
        )
    return text
