"""A tokenized corpus, read back."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from tokkit.errors import TokkitError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
_Arrays: TypeAlias = "tuple[Array, Array, Array | None]"

_OPEN_SHARDS = 64
"""The most shards that stay mapped. Each keeps up to three files open."""


class Corpus(Sequence[Array]):
    """The documents in a folder that `tokenize_corpus` wrote, as memory-mapped arrays."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        from tokkit.corpus import manifest

        # Shards are opened lazily, and the working directory may change before that.
        self.folder = Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111
        found = manifest.read(self.folder)
        if not found.complete:
            raise TokkitError(
                f"{self.folder}: this corpus is not finished. Run the same command again."
            )
        self.dtype: str = found.dtype
        """`uint16` where every id of the vocabulary fits, and else `uint32`."""
        self.tokens: int = found.tokens
        """How many ids there are in all."""
        self.skipped: int = found.skipped
        """How many bad records were left out. bad-records.jsonl lists them."""
        self.shard_count = len(found.shards)
        """How many shards there are."""
        self._shards = found.shards
        self._starts = list(accumulate((shard.documents for shard in found.shards), initial=0))
        self._open: dict[int, _Arrays] = {}

    def __reduce__(self) -> tuple[type["Corpus"], tuple[Path]]:
        return type(self), (self.folder,)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} documents, {self.tokens:,} ids>"

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...
    def __getitem__(self, index: int | slice) -> "Array | list[Array]":
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        number, part = self._locate(index)
        return self.shard(number)[0][part]

    def __iter__(self) -> Iterator[Array]:
        for ids, offsets in map(self.shard, range(self.shard_count)):
            yield from (ids[start:end] for start, end in pairwise(offsets))

    def shard(self, number: int, /) -> tuple[Array, Array]:
        """A shard's `ids` and `offsets`. Its document `i` is `ids[offsets[i]:offsets[i + 1]]`."""
        ids, offsets, _ = self._arrays(number)
        return ids, offsets

    def mask(self, index: int, /) -> Array:
        """For a corpus of chats: 1 beside each id of `corpus[index]` that the assistant wrote."""
        number, part = self._locate(index)
        return self.shard_mask(number)[part]

    def shard_mask(self, number: int, /) -> Array:
        """The masks of a shard's chats, end to end: one `uint8` for each of its `ids`."""
        if (mask := self._arrays(number)[2]) is None:
            raise TokkitError(
                f"{self.folder}: this corpus is plain text, and has no masks. "
                "To tokenize chats, pass chat=True to tokenize_corpus."
            )
        return mask

    def _locate(self, index: int) -> tuple[int, slice]:
        """A document's shard, and its place among that shard's ids."""
        document = range(len(self))[index]
        number = bisect_right(self._starts, document) - 1
        offsets, at = self.shard(number)[1], document - self._starts[number]
        return number, slice(offsets[at], offsets[at + 1])

    def _arrays(self, number: int) -> _Arrays:
        if (arrays := self._open.get(number)) is None:
            shard = self._shards[number]
            if len(self._open) >= _OPEN_SHARDS:
                self._open = {}
            arrays = self._open[number] = (
                self._mapped(shard.ids, self.dtype, shard.tokens),
                self._mapped(shard.offsets, "int64", shard.documents + 1),
                self._mapped(shard.mask, "uint8", shard.tokens) if shard.mask else None,
            )
        return arrays

    def _mapped(self, name: str, dtype: str, length: int) -> Array:
        import numpy as np

        try:
            array = np.asarray(np.lib.format.open_memmap(self.folder / name, mode="r"))
            if (array.dtype.name, array.shape) == (dtype, (length,)):
                return array
            cause = f"the manifest says that it holds {length:,} values of {dtype}"
        except (OSError, ValueError) as error:
            cause = str(error)
        raise TokkitError(
            f"{self.folder / name}: missing or damaged ({cause}). Tokenize the corpus again."
        )
