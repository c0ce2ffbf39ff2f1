"""Find the keys that begin at a position of a text."""

from collections.abc import Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")

ROOT = 0
_CODE_BITS = 21


class Trie(Generic[Value]):
    """A prefix tree in two flat tables. A node's number leaves its low bits for a code point."""

    def __init__(self, items: Iterable[tuple[str, Value]]) -> None:
        edges: dict[int, int] = {}
        self._edges = edges
        self._values: dict[int, Value] = {}
        for key, value in items:
            node = ROOT
            for character in key:
                node = edges.setdefault(node | ord(character), (len(edges) + 1) << _CODE_BITS)
            self._values[node] = value

    def descend(self, prefix: str) -> int:
        """The node below which the keys with this prefix lie. It may have nothing below it."""
        node = ROOT
        for character in prefix:
            node = self._edges.get(node | ord(character), -1)
        return node

    def matches(self, text: str, start: int, node: int = ROOT) -> list[tuple[int, Value]]:
        """The end and the value of each key that the text has at `start`, the shortest first."""
        edges, values = self._edges, self._values
        found = []
        for position in range(start, len(text)):
            node = edges.get(node | ord(text[position]), ROOT)
            if node == ROOT:
                break
            if node in values:
                found.append((position + 1, values[node]))
        return found
