"""A long list of merges, kept as the text that it was read from."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import overload

from tokkit.lazy import cached_property

_BLOCK = 1 << 15
_ALL_BUT_SEPARATORS = bytes(byte for byte in range(256) if byte not in b"\0 ")


class PackedMerges(Sequence[tuple[str, str]]):
    """Pairs that become Python objects only while they are iterated.

    As tuples, Llama 3's merges take ten times the memory, and most of the time of loading.
    """

    def __init__(self, data: bytes, count: int) -> None:
        self.data = data
        """Each merge in UTF-8, ended by a NUL. It splits at its first non-leading space."""
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return chain.from_iterable(map(_pairs, self._blocks()))

    @overload
    def __getitem__(self, index: int) -> tuple[str, str]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[tuple[str, str]]: ...
    def __getitem__(self, index: int | slice) -> tuple[str, str] | Sequence[tuple[str, str]]:
        return self._list[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PackedMerges) and self.data == other.data:
            return True
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[type["PackedMerges"], tuple[bytes, int]]:
        return PackedMerges, (self.data, self._count)

    def __repr__(self) -> str:
        return f"<{len(self):,} merges>"

    @cached_property
    def _list(self) -> list[tuple[str, str]]:
        return list(self)

    def _blocks(self) -> Iterator[bytes]:
        start = 0
        while start < len(self.data):
            end = self.data.find(0, start + _BLOCK) + 1 or len(self.data)
            yield self.data[start:end]
            start = end


def are_plain(data: bytes, count: int) -> bool:
    """Whether the data holds `count` merges, each with exactly one space, not at its start."""
    separators = data.translate(None, delete=_ALL_BUT_SEPARATORS)
    return separators == b" \0" * count and not (data.startswith(b" ") or b"\0 " in data)


def _pairs(block: bytes) -> Iterator[tuple[str, str]]:
    text = block[:-1].decode(errors="replace")
    if are_plain(block, block.count(0)):
        halves = iter(text.replace("\0", " ").split(" "))
        return zip(halves, halves, strict=True)
    return map(_pair, text.split("\0"))


def _pair(merge: str) -> tuple[str, str]:
    cut = merge.find(" ", 1)
    return (merge[:cut], merge[cut + 1 :]) if cut > 0 else (merge, "")
