"""Everything that a command prints goes through here. A pipe gets UTF-8, and no colour."""

import errno
import json
import os
import re
import sys
from typing import Any

from tokkit.escapes import draws, inert, visible

_BROKEN_PIPE = 141
"""What a shell reports for a program that SIGPIPE ended."""


def data(content: bytes) -> None:
    """Print exactly these bytes. On a terminal, escape control characters."""
    if sys.stdout.isatty():
        shown = inert(content.decode("utf-8", "surrogateescape"))
        terminal(shown if shown.endswith("\n") else shown + "\n")
    else:
        _write(content)


def text(content: str) -> None:
    """Print text as `data` does. A lone surrogate is U+FFFD, as it is to a tokenizer."""
    data(re.sub(r"[\ud800-\udfff]", "\ufffd", content).encode())


def line(content: str) -> None:
    """Print one line, with escapes for whatever cannot be seen."""
    terminal(visible(content) + "\n")


def terminal(content: str) -> None:
    """Print text that is already escaped. It may contain colour codes."""
    if sys.platform == "win32" and "\x1b" in content:
        import colorama

        colorama.just_fix_windows_console()  # A console obeys the codes only once it is told to.
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    _write(content.encode(encoding, "backslashreplace"))


def as_json(value: Any) -> None:
    """Print a value as one line of JSON."""
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    written = json.dumps(value, ensure_ascii=encoding.lower() != "utf-8")
    terminal(re.sub(r"[^ -~]", _json_character, written) + "\n")


def ids(values: list[int], in_json: bool) -> None:
    """Print ids on one line."""
    terminal((json.dumps(values) if in_json else " ".join(map(str, values))) + "\n")


def warn(message: str) -> None:
    """Print a warning as one line of standard error."""
    print(f"tokkit: warning: {visible(message)}", file=sys.stderr)


def error_line(message: str) -> None:
    """Print an error as one line of standard error."""
    print(f"tokkit: error: {visible(message)}", file=sys.stderr)


def _json_character(found: re.Match[str]) -> str:
    return found[0] if draws(found[0]) else json.dumps(found[0])[1:-1]


def _write(content: bytes) -> None:
    try:
        # `write` may be partial on an unbuffered stream, or on a pipe that is closing.
        rest = memoryview(content)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Windows reports a pipe without a reader as an invalid argument.
        if error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL):
            sys.exit(_BROKEN_PIPE)
        raise OSError(error.errno, error.strerror, "standard output") from None
