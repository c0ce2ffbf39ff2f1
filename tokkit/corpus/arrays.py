"""Maps a shard's files into memory, and checks them against the manifest."""

from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokkit.corpus.manifest import Shard
from tokkit.errors import TokkitError


class ShardArrays(NamedTuple):
    ids: NDArray[Any]
    offsets: NDArray[Any]
    mask: NDArray[Any] | None


def open_shard(folder: Path, shard: Shard, dtype: str) -> ShardArrays:
    """Raises `TokkitError` if a file is missing, cut short, or not what the manifest describes."""
    ids = _mapped(folder / shard.ids, dtype, shard.tokens)
    offsets = _mapped(folder / shard.offsets, "int64", shard.documents + 1)
    if (offsets[0], offsets[-1]) != (0, shard.tokens):
        raise _damaged(folder / shard.offsets, f"it should run from 0 to {shard.tokens:,}")
    mask = _mapped(folder / shard.mask, "uint8", shard.tokens) if shard.mask else None
    return ShardArrays(ids, offsets, mask)


def _mapped(path: Path, dtype: str, length: int) -> NDArray[Any]:
    try:
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError, SyntaxError, TokenError) as error:
        raise _damaged(path, str(error)) from None
    if (array.dtype.name, array.shape) != (dtype, (length,)):
        raise _damaged(path, f"the manifest says that it holds {length:,} values of {dtype}")
    return array


def _damaged(path: Path, cause: str) -> TokkitError:
    return TokkitError(
        f"{path}: missing or damaged ({cause}). To repair the corpus, run the command that made it."
    )
