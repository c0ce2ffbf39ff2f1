"""The GBNF for the inside of a JSON string that matches a schema's `pattern`.

llama-cpp-python's own translation fails on `\\d` and `\\.`, and lets `.` write a bare quote.
"""

import json
import re
import sys
from functools import lru_cache

_PART = re.compile(
    r"""(?P<open> \( (?: \?: | (?!\?) ) )
    | (?P<operator> [|)] | (?: [*+?] | \{ \d{1,3} (?: , \d{0,3} )? \} ) ) (?: (?<![|)]) \? )?
    | (?P<character> \[ (?: \\. | [^]\\] )+ \] | \\u\w{4} | \\x\w\w | \\[dDsSwWnrt\W] | [^\\^$({[] )
    """,
    re.VERBOSE,
)
_UNESCAPED = ((0x20, 0x21), (0x23, 0x5B), (0x5D, 0xD7FF), (0xE000, sys.maxunicode))
"""The code points that a JSON string can hold as they are."""


def expression(pattern: str, any_character: str) -> str | None:
    """None if the pattern is invalid, or needs what a grammar lacks, such as a lookahead."""
    try:
        re.compile(pattern)
    except re.error:
        return None
    body = pattern.removeprefix("^")
    is_open_ended = not re.search(r"(?<!\\)(?:\\\\)*\$\Z", body)
    body = body if is_open_ended else body[:-1]
    parts = list(_PART.finditer(body))
    if sum(len(part[0]) for part in parts) != len(body):
        return None
    inside = " ".join(
        "(" if part["open"] else part["operator"] or _characters(part["character"])
        for part in parts
    )
    anything = f"{any_character}*"
    return f"{anything * (pattern[:1] != '^')} ({inside}) {anything * is_open_ended}"


@lru_cache(maxsize=1024)
def _characters(atom: str) -> str:
    """One of the characters that a class or a literal matches, as JSON spells it."""
    runs = re.compile(f"{atom}+", re.ASCII)
    ranges = "".join(
        f"\\U{run.start():08X}-\\U{run.end() - 1:08X}"
        for first, last in _UNESCAPED
        for run in runs.finditer(_every_character(), first, last + 1)
    )
    escapes = [json.dumps(json.dumps(one)[1:-1]) for one in '"\\\n\r\t' if runs.match(one)]
    return f"({' | '.join([f'[{ranges}]'] * bool(ranges) + escapes)})"


@lru_cache(maxsize=1)
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))
