"""Bounds on the time and memory that one rendering may take. Templates come from strangers."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tokkit import limits
from tokkit.chat.traced import COLLECTIONS
from tokkit.errors import TokkitError

ITEM = 16
"""What a value weighs besides its characters."""

SMALL = 512
"""Lighter values are not counted: the time allowed bounds how many there can be."""

_CONTAINERS = (dict, *COLLECTIONS)
_TEXTS = (str, bytes)
_MAX_INTEGER_BITS = 1 << 14


class Budget:
    """One rendering's allowance, which grows with the caller's input."""

    def __init__(self, input_size: int) -> None:
        self._size = limits.MAX_CHAT_OUTPUT + 16 * input_size
        self._seconds = limits.MAX_CHAT_SECONDS + input_size / 100_000
        self._started = time.thread_time()
        self._next_look = time.monotonic() + self._seconds
        self._writes = 0
        # Large values by id, with their weights. Holding them keeps the ids unique.
        self._values: dict[int, tuple[Any, int]] = {}
        self._held = 0
        self._next_sweep = 1 << 20

    def tick(self) -> None:
        # The wall clock is cheap to read, but only this thread's own work counts.
        if time.monotonic() > self._next_look:
            left = self._seconds - (time.thread_time() - self._started)
            if left <= 0:
                raise _refusal(f"ran for more than {self._seconds:.0f} seconds")
            self._next_look = time.monotonic() + left

    def steps(self, items: Iterable[Any], writes: int) -> Iterator[Any]:
        """The items of a loop whose body writes up to that many pieces."""
        for item in items:
            self.tick()
            self._writes += writes
            if self._writes > 2 * self._size:
                raise _refusal("loops too often")
            yield item

    def require(self, size: float) -> None:
        """Refuse a value of this size, before it is made."""
        if size > self._size:
            raise _refusal(f"makes a value of more than {self._size:,} characters")

    def foresee(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Refuse an operation whose arguments alone show that it would be too much."""
        if estimate := _ESTIMATES.get(name.lstrip(".|")):
            try:
                size = estimate(self.weigh, *args, **kwargs)
            except (TypeError, AttributeError):
                return  # The operation itself has the better message for wrong arguments.
            self.require(size)

    def admit(self, value: Any) -> Any:
        """Count a value that the template made, and give it back."""
        self.tick()
        if isinstance(value, _TEXTS):
            if len(value) > SMALL:
                self._hold(value, len(value))
        elif isinstance(value, _CONTAINERS):
            self.weigh(value)
        elif isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
            raise _refusal("makes a number with thousands of digits")
        return value

    def weigh(self, value: Any) -> int:
        """About how long the value is in print, where a shared part counts each time."""
        if isinstance(value, _TEXTS):
            return ITEM + len(value)
        if isinstance(value, int):
            return ITEM + value.bit_length() // 3
        if not isinstance(value, _CONTAINERS):
            return ITEM
        if known := self._values.get(id(value)):
            return known[1]
        self.tick()
        items = [*value, *value.values()] if isinstance(value, dict) else value
        self.require(ITEM * len(items))
        weight = ITEM + sum(map(self.weigh, items))
        if weight > SMALL:
            self._hold(value, weight)
        return weight

    def extend(self, left: Any, right: Any) -> Any:
        """`left + right` for lists, without weighing each item again."""
        weight = self.weigh(left) + self.weigh(right) - ITEM
        self.require(weight)
        self._hold(result := left + right, weight)
        return result

    def _hold(self, value: Any, weight: int) -> None:
        self.require(weight)
        if id(value) in self._values:
            return
        self._values[id(value)] = (value, weight)
        self._held += weight
        if self._held > self._next_sweep:
            # Only what the template still refers to counts: growing a string in a loop is fine.
            probe = (object(), 0)
            unused = sys.getrefcount(probe[0])
            entries = self._values.items()
            self._values = {key: e for key, e in entries if sys.getrefcount(e[0]) > unused}
            self._held = sum(entry[1] for entry in self._values.values())
            self._next_sweep = self._held * 3 // 2 + (1 << 20)
            if self._held > 4 * self._size:
                raise _refusal("holds too much memory")


def _refusal(what: str) -> TokkitError:
    return TokkitError(
        f"The chat template {what}, which no real template does. "
        "Check where it came from, or pass another with template=..."
    )


# An estimate gets `weigh` and an operation's arguments, and bounds the size of its result. For
# an operation that is slow on long input it gives the number of steps, over _STEPS.

_Weigh = Callable[[Any], int]
_STEPS = 64
_WIDTH = re.compile(r"%(?:\([^)]{0,64}\))?[-+ #0]{0,8}([\d.*]+)|[:!]([^{}]{0,64}[{}])")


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
    values = [*args, *kwargs.values()]
    for value in values[:]:
        if isinstance(value, tuple | list | dict):
            values += value.values() if isinstance(value, dict) else value
    specs = " ".join(percent + brace for percent, brace in _WIDTH.findall(form))
    if "*" in specs or "{" in specs:  # A width may come from an argument.
        specs += " ".join(f" {value}" for value in values if isinstance(value, int | str))
    width = max((int(digits[:18]) for digits in re.findall(r"\d+", specs)), default=0)
    return (form.count("%") + form.count("{")) * (width + max(map(weigh, values), default=0))


def _replaced(weigh: _Weigh, s: Any, old: Any, new: Any, *_: Any, **__: Any) -> int:
    places = s.count(old) if isinstance(s, str) and isinstance(old, str) else weigh(s)
    return int(places * (weigh(new) - ITEM))


def _joined(weigh: _Weigh, first: Any, d: Any = "", *_: Any, **__: Any) -> int:
    items, separator = (first, d) if isinstance(first, list) else (d, first)
    return len(items) * (weigh(separator) - ITEM) + weigh(items)


def _depth(value: Any) -> int:
    if not isinstance(value, _CONTAINERS):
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
    return (len(s.splitlines()) + 1) * _width(width)


def _searched(_: _Weigh, text: Any, chars: Any = None, *__: Any, **kwargs: Any) -> int:
    return len(text) * len(chars or kwargs.get("sep") or "") // _STEPS // 16


def _quadratic(weigh: _Weigh, *args: Any, **kwargs: Any) -> int:
    return (weigh(args) + weigh(kwargs)) ** 2 // _STEPS


def _pieces(_: _Weigh, text: Any, sep: Any = None, *args: Any, **kwargs: Any) -> int:
    if kwargs.get("maxsplit", args[0] if args else -1) >= 0:
        return _searched(_, text, sep)
    return max(_searched(_, text, sep), ITEM * text.count(sep) if sep else len(text))


_ESTIMATES: dict[str, Callable[..., float]] = {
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
