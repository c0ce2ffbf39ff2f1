"""How much an operation will make, judged before it runs.

An estimate gets `Budget.weigh` and the operation's arguments, and bounds its result's size. For
an operation that is slow on long input, it gives a fraction of the number of steps instead. One
that is not listed makes at most a small multiple of its input, and is measured afterwards.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from string import Formatter
from typing import Any

ITEM = 16
"""What a value weighs besides its characters."""

_Weigh = Callable[[Any], int]
_STEPS = 64
_PERCENT_SPEC = re.compile(r"[%)][-+ #0]*([\d.*]+)")
_ONE_NESTED_WIDTH = re.compile(r"[^\d{]*\{\w*\}(\.\{\w*\})?[^\d{]*")


def _width(value: Any) -> int:
    return len(value) if isinstance(value, str) else abs(value or 0)


def _product(weigh: _Weigh, left: Any, right: Any) -> int:
    items, times = (left, right) if isinstance(right, int) else (right, left)
    return int((weigh(items) - ITEM) * times) if hasattr(items, "__len__") else 0


def _power(_: _Weigh, base: Any, exponent: Any) -> int:
    # Long numbers are slow to multiply, so a bit counts for much more than a character.
    return int(base.bit_length() * exponent * 256) if abs(base) > 1 else 0


def _padded(weigh: _Weigh, *args: Any, **kwargs: Any) -> int:
    return ITEM * max((n for n in (*args, *kwargs.values()) if isinstance(n, int)), default=0)


def _formatted(weigh: _Weigh, form: Any, *args: Any, **kwargs: Any) -> int:
    if not isinstance(form, str | bytes):
        return 0
    form = form if isinstance(form, str) else form.decode("latin-1")
    values: list[Any] = [*args, *kwargs.values()]
    for value in values[:]:
        if isinstance(value, tuple | list | dict):
            values += value.values() if isinstance(value, dict) else value
    specs = " ".join(_PERCENT_SPEC.findall(form) if "%" in form else ())
    with suppress(ValueError):
        for _, _, spec, _ in Formatter().parse(form):
            if spec and "{" in spec and not _ONE_NESTED_WIDTH.fullmatch(spec):
                return sys.maxsize  # A width put together from parts could be anything.
            specs += f" {spec}"
    if "*" in specs or "{" in specs:  # A width comes from an argument.
        specs += "".join(f" {value}" for value in values)
    width: int = max(
        (int(digits.lstrip("0")[:18] or 0) for digits in re.findall(r"\d+", specs)), default=0
    )
    fields: int = form.count("%") + form.count("{")
    return fields * (width + max(map(weigh, values), default=0))


def _replaced(weigh: _Weigh, s: Any, old: Any, new: Any, *_: Any, **__: Any) -> int:
    places = s.count(old) if isinstance(s, str) and isinstance(old, str) else weigh(s)
    return int(places * weigh(new))


def _joined(weigh: _Weigh, first: Any, d: Any = "", *_: Any, **__: Any) -> int:
    items, separator = (first, d) if isinstance(first, list) else (d, first)
    return len(items) * (weigh(separator) - ITEM) + weigh(items)


def _depth(value: Any) -> int:
    if not isinstance(value, (dict, list, tuple)):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _json(
    weigh: _Weigh, x: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None,
    sort_keys: Any = False,
) -> int:  # fmt: skip
    if _width(indent) <= 8 and weigh(separators) <= 4 * ITEM:
        return weigh(x)
    return weigh(x) // ITEM * (_width(indent) * _depth(x) + weigh(separators))


def _indented(_: _Weigh, s: Any, width: Any = 4, *__: Any, **___: Any) -> int:
    return (len(s.splitlines()) + 1) * (ITEM + _width(width))


def _searched(_: _Weigh, text: Any, chars: Any = None, *__: Any, **kwargs: Any) -> int:
    return len(text) * len(chars or kwargs.get("sep") or "") // _STEPS // 16


def _quadratic(weigh: _Weigh, *args: Any, **kwargs: Any) -> int:
    # Each option may be written once for each character.
    options = sum(len(one) for one in (*args[1:], *kwargs.values()) if isinstance(one, str))
    return weigh(args[0]) * (options + weigh(args[0]) // _STEPS**2)


def _one_by_one(weigh: _Weigh, value: Any, *_: Any, **__: Any) -> int:
    return weigh(value) * (ITEM if isinstance(value, str) else 1)


def _coded(_: _Weigh, text: Any, encoding: Any = "", *__: Any, **___: Any) -> int:
    return len(text) ** 2 if re.search("puny|idna", encoding, re.IGNORECASE) else 0


def _pieces(_: _Weigh, text: Any, sep: Any = None, *args: Any, **kwargs: Any) -> int:
    if kwargs.get("maxsplit", args[0] if args else -1) >= 0:
        return _searched(_, text, sep)
    return max(_searched(_, text, sep), ITEM * (text.count(sep) if sep else len(text)))


ESTIMATES: dict[str, Callable[..., float]] = {
    "*": _product,
    "**": _power,
    "round": lambda weigh, value, precision=0, *_, **__: _power(weigh, 10, abs(precision)),
    **dict.fromkeys(["center", "ljust", "rjust", "zfill", "to_bytes", "slice"], _padded),
    "batch": lambda _, value, linecount, fill_with=None: ITEM * linecount * (fill_with is not None),
    **dict.fromkeys(["%", "format", "format_map"], _formatted),
    **dict.fromkeys(["strip", "lstrip", "rstrip", "trim"], _searched),
    **dict.fromkeys(["rfind", "rindex", "rpartition"], _searched),
    **dict.fromkeys(["split", "rsplit"], _pieces),
    **dict.fromkeys(["wordwrap", "urlize", "striptags", "pprint"], _quadratic),
    **dict.fromkeys(["splitlines", "title", "urlencode", "wordcount"], _one_by_one),
    **dict.fromkeys(["encode", "decode"], _coded),
    "sum": lambda weigh, items, *_, **__: len(items) * weigh(items) // _STEPS // ITEM,
    "expandtabs": lambda _, text, tabsize=8: len(text) * tabsize,
    "translate": lambda weigh, text, table, *_, **__: len(text) * weigh(table) // ITEM,
    "lipsum": lambda _, n=5, html=True, min=20, max=100: n * (abs(min) + abs(max)) * _STEPS,
    "strftime_now": lambda _, format: len(format) * 1024,
    "replace": _replaced,
    "join": _joined,
    "tojson": _json,
    "indent": _indented,
}
