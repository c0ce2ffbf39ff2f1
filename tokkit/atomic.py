"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

SCRATCH_PATTERN = ".tokkit-*.tmp"
"""What a killed process may leave behind."""


@contextmanager
def writing(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes this name once the block has ended well and its bytes are on the disk."""
    scratch = path.with_name(SCRATCH_PATTERN.replace("*", os.urandom(8).hex()))
    try:
        with scratch.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            scratch.replace(path)
        else:
            _take_free_name(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _take_free_name(scratch: Path, path: Path) -> None:
    try:
        os.link(scratch, path)  # Unlike a rename, it fails if the name has just been taken.
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        scratch.rename(path)  # The file system has no links.
