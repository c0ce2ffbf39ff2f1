"""Bounds on the time and memory that one rendering may take. Templates come from strangers."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tokkit import limits
from tokkit.chat.templates.estimates import ESTIMATES, ITEM
from tokkit.chat.templates.traced import COLLECTIONS
from tokkit.errors import TokkitError

SMALL = 512
"""Shorter strings are not counted: the time allowed bounds how many there can be."""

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
        # Values by id, with their weights. Holding them keeps the ids unique.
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
        if estimate := ESTIMATES.get(name.lstrip(".|")):
            try:
                size = estimate(self.weigh, *args, **kwargs)
            except (TypeError, AttributeError, ValueError):
                return  # The operation itself has the better message for wrong arguments.
            self.require(size)

    def admit(self, value: Any) -> Any:
        """Count a value that the template made, and give it back."""
        self.tick()
        if isinstance(value, _TEXTS):
            if len(value) > SMALL:
                self._hold(value, ITEM + len(value))
        elif isinstance(value, _CONTAINERS):
            self.weigh(value)
        elif isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
            raise _refusal("makes a number with thousands of digits")
        return value

    def weigh(self, value: Any) -> int:
        """About how long the value is in print, where a shared part counts each time."""
        if known := self._values.get(id(value)):
            return known[1]
        if isinstance(value, _TEXTS):
            return ITEM + len(value)
        if isinstance(value, int):
            return ITEM + value.bit_length() // 3
        if not isinstance(value, _CONTAINERS):
            return ITEM
        self.tick()
        items = [*value, *value.values()] if isinstance(value, dict) else value
        self.require(ITEM * len(items))
        weight = ITEM + sum(map(self.weigh, items))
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
