"""Find the keys that begin at a position of a text."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import TypeAlias

Node: TypeAlias = int | None
"""None lies outside the tree, and no edge leaves it."""

ROOT = -1
NO_EDGES: dict[Node, int] = {}


class Trie:
    """A prefix tree of keys that are not empty, each with a number of its own from 0 up.

    A node is that number where a key ends, and negative elsewhere. Tables that hold only numbers
    are small, and the garbage collector never visits them.
    """

    def __init__(self, numbers: Mapping[str, int]) -> None:
        edges: defaultdict[str, dict[Node, int]] = defaultdict(dict)
        unused = count(ROOT - 1, -1)
        # Short keys come first, so that a node has its number before any edge leaves it.
        for key in sorted(numbers, key=len):
            node = ROOT
            for character in key[:-1]:
                below = edges[character]
                if node not in below:
                    below[node] = next(unused)
                node = below[node]
            edges[key[-1]][node] = numbers[key]
        self.edges = dict(edges)
        """For each character, the node that it leads to from each node."""

    def descend(self, prefix: str) -> Node:
        node: Node = ROOT
        for character in prefix:
            node = self.edges.get(character, NO_EDGES).get(node)
        return node

    def matches(self, text: str, start: int) -> list[tuple[int, int]]:
        """The end and the number of each key that the text has at `start`, the shortest first."""
        node: Node = ROOT
        found = []
        for position in range(start, len(text)):
            if (node := self.edges.get(text[position], NO_EDGES).get(node)) is None:
                break
            if node >= 0:
                found.append((position + 1, node))
        return found
