"""The size of an operation's result, estimated before the operation runs.

An estimate gets `Budget.weigh` and the operation's arguments. For an operation that is slow on
long input, it gives a fraction of the number of steps instead. An operation that is neither
estimated nor refused makes at most a small multiple of its input, and is measured afterwards.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from string import Formatter
from typing import Any

ITEM = 16
"""The size of a value, besides its characters."""

REFUSED = frozenset(
    {"**", "batch", "center", "encode", "expandtabs", "lipsum", "ljust", "pprint", "rjust", "slice"}
    | {"striptags", "to_bytes", "translate", "urlencode", "urlize", "wordcount", "wordwrap"}
    | {"zfill"}
)
"""Operators, filters and methods that can be slow or make much, and that no real template uses."""

_Weigh = Callable[[Any], int]
_STEPS_PER_CHARACTER = 1024
_PERCENT_SPEC = re.compile(r"[%)][-+ #0]*([\d.*]+)")


def _repeated(weigh: _Weigh, left: Any, right: Any) -> int:
    items, times = (left, right) if isinstance(right, int) else (right, left)
    return int((weigh(items) - ITEM) * times) if hasattr(items, "__len__") else 0


def _formatted(weigh: _Weigh, form: Any, *args: Any, **kwargs: Any) -> float:
    if not isinstance(form, str):
        return 0
    specs = " ".join(_PERCENT_SPEC.findall(form) if "%" in form else ())
    with suppress(ValueError):  # A form for `%` may have unpaired braces.
        for _, _, spec, _ in Formatter().parse(form):
            specs += f" {spec}"
    if re.search(r"[*{]|\d{4}", specs):  # A field that is huge, or as wide as an argument says.
        return math.inf
    width = max(map(int, re.findall(r"\d+", specs)), default=0)
    largest = max(map(weigh, [*args, *kwargs.values()]), default=0)
    return (form.count("%") + form.count("{")) * (width + largest)


def _replaced(weigh: _Weigh, s: Any, old: Any, new: Any, *_: Any, **__: Any) -> int:
    places = s.count(old) if isinstance(s, str) and isinstance(old, str) else weigh(s)
    return int(places * weigh(new))


def _joined(weigh: _Weigh, first: Any, d: Any = "", *_: Any, **__: Any) -> int:
    items, separator = (first, d) if isinstance(first, list) else (d, first)
    return len(items) * (weigh(separator) - ITEM) + weigh(items)


def _width(indent: Any) -> int:
    return len(indent) if isinstance(indent, str) else abs(indent or 0)


def _json(
    weigh: _Weigh, x: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None,
    sort_keys: Any = False,
) -> float:  # fmt: skip
    return weigh(x) if _width(indent) <= ITEM and weigh(separators) <= 4 * ITEM else math.inf


def _indented(_: _Weigh, s: Any, width: Any = 4, *__: Any, **___: Any) -> int:
    return (len(s.splitlines()) + 1) * (ITEM + _width(width))


def _searched(_: _Weigh, text: Any, chars: Any = None, *__: Any, **kwargs: Any) -> int:
    return len(text) * len(chars or kwargs.get("sep") or "") // _STEPS_PER_CHARACTER


def _split(weigh: _Weigh, text: Any, sep: Any = None, maxsplit: Any = -1) -> int:
    parts = maxsplit if maxsplit >= 0 else text.count(sep) if sep else len(text)
    return max(_searched(weigh, text, sep), ITEM * min(int(parts), len(text)))


ESTIMATES: dict[str, Callable[..., float]] = {
    "*": _repeated,
    **dict.fromkeys(["%", "format", "format_map"], _formatted),
    **dict.fromkeys(["strip", "lstrip", "rstrip", "trim"], _searched),
    **dict.fromkeys(["rfind", "rindex", "rpartition"], _searched),
    **dict.fromkeys(["split", "rsplit"], _split),
    **dict.fromkeys(["splitlines", "title"], lambda weigh, text, *_, **__: ITEM * weigh(text)),
    "round": lambda _, value, precision=0, *__, **___: abs(precision) * 1024,
    "strftime_now": lambda _, format: len(format) * 1024,
    "sum": lambda weigh, items, *_, **__: len(items) * weigh(items) // _STEPS_PER_CHARACTER,
    "replace": _replaced,
    "join": _joined,
    "tojson": _json,
    "indent": _indented,
}
