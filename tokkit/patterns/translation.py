"""A pattern in the other syntax."""

import re

from tokkit.errors import TokkitError
from tokkit.patterns.classes import Classes, Syntax, without
from tokkit.patterns.parser import parse
from tokkit.patterns.pattern import escape
from tokkit.patterns.tree import Chars, Sequence, written
from tokkit.unicode import Ranges, complement

_SURROGATES = ((0xD800, 0xDFFF),)
_ANCHORS = {"^": r"\A", "$": r"\z"}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|[$^]", re.DOTALL)


def translate(pattern: str, *, unicode: str, source: Syntax, target: Syntax) -> str:
    """A pattern of the same meaning: as it is written where that will do, else spelt out."""
    if source == target:
        return pattern
    root = parse(pattern, Classes(source, unicode))
    anchored = _TOKEN.sub(lambda token: _ANCHORS.get(token[0], token[0]), pattern)
    for candidate in (pattern, anchored):
        try:
            if parse(candidate, Classes(target, unicode)) == root:
                return candidate
        except TokkitError:
            continue
    return written(root, _class)


def literal(pattern: str, *, syntax: Syntax) -> str | None:
    """The one text that a pattern matches, if it is written as just that."""
    if syntax != "perl" or not re.fullmatch(r"(?:\\x..|\\\W|[^\\.^$*+?()[\]{}|])+", pattern):
        return None
    root = parse(pattern, Classes(syntax, "16.0")) if "\\x{" not in pattern else None
    parts = root.parts if isinstance(root, Sequence) else (root,)
    chars = [part.ranges for part in parts if isinstance(part, Chars)]
    if len(chars) < len(parts) or any(ranges != ((ranges[0][0],) * 2,) for ranges in chars):
        return None
    return "".join(chr(ranges[0][0]) for ranges in chars)


def _class(ranges: Ranges) -> str:
    members = without(ranges, _SURROGATES)
    others = without(complement(ranges), _SURROGATES)
    if not (members and others):
        return r"[\s\S]" if members else r"[^\s\S]"
    negated = len(others) < len(members)
    spans = (
        escape(chr(first)) + ("" if first == last else "-" + escape(chr(last)))
        for first, last in (others if negated else members)
    )
    return f"[{'^' * negated}{''.join(spans)}]"
