"""Files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

SCRATCH_PATTERN = ".tokkit-*.tmp"
"""What a killed process may leave behind."""


@contextmanager
def writing(path: Path, *, overwrite: bool, rights_of: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes this name once the block has ended well and its bytes are on the disk.

    It gets the owner and the mode of the file that it replaces, or those of `rights_of`.
    """
    scratch = path.with_name(SCRATCH_PATTERN.replace("*", os.urandom(8).hex()))
    try:
        with open(scratch, "xb", opener=partial(_create_like, rights_of or path)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            scratch.replace(path)
        else:
            _take_free_name(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _create_like(model: Path, name: str, flags: int) -> int:
    # On Windows a new file takes its rights from the folder.
    if sys.platform == "win32" or not model.exists():
        return os.open(name, flags, 0o666)
    status = model.stat()
    descriptor = os.open(name, flags, 0o600)
    # Only root may change the owner, and some file systems have neither owners nor modes.
    for owner in (-1, status.st_uid):
        with suppress(OSError):
            os.fchown(descriptor, owner, status.st_gid)
    with suppress(OSError):
        os.fchmod(descriptor, status.st_mode & 0o777)
    return descriptor


def _take_free_name(scratch: Path, path: Path) -> None:
    try:
        os.link(scratch, path)  # Unlike a rename, it fails if the name has just been taken.
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        scratch.rename(path)  # The file system has no links.
