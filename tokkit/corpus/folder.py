"""The output folder: its lock, and which shards of an earlier run can be kept."""

import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from tokkit import atomic
from tokkit.corpus import manifest
from tokkit.corpus.manifest import Manifest, Shard
from tokkit.corpus.shards import NAME_PATTERN
from tokkit.errors import TokkitError, TokkitWarning

_NPY_HEADER = 128
_START_OVER = "Choose another folder, or pass force=True to replace that corpus."


def locked(folder: Path) -> AbstractContextManager[object]:
    """Keep other runs out. The operating system releases the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise TokkitError(
            f"{folder}: another run is writing here. Wait for it, or choose another folder."
        ) from None


def resume(folder: Path, plan: Manifest, force: bool) -> Manifest:
    """Add an earlier run's valid shards to the plan, and delete that run's other files."""
    if (folder / manifest.FILENAME).exists():
        earlier = manifest.read(folder)
        if not force:
            _check_same_job(folder, earlier, plan)
            plan.shards = _valid_shards(folder, earlier, plan)
            if earlier.complete and plan.shards == earlier.shards:
                return earlier
    elif not force and (found := next(_own_files(folder), None)):
        raise TokkitError(f"{folder}: it holds {found.name}, but no manifest. {_START_OVER}")

    plan.skipped = plan.shards[-1].skipped_before if plan.shards else 0
    manifest.write(folder, plan)
    kept = {name for shard in plan.shards for name in (shard.ids, shard.offsets, shard.mask)}
    log = folder / manifest.BAD_RECORDS
    if plan.skipped and log.exists():
        kept.add(log.name)
        with log.open("r+b") as file:
            file.truncate(sum(map(len, islice(file, plan.skipped))))
    for path in (*_own_files(folder), *folder.glob(atomic.SCRATCH_PATTERN)):
        if path.name not in kept:
            path.unlink()
    return plan


def _own_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if re.fullmatch(NAME_PATTERN, path.name) or path.name == manifest.BAD_RECORDS:
            yield path


def _check_same_job(folder: Path, earlier: Manifest, plan: Manifest) -> None:
    old, new = earlier.settings, plan.settings
    changed = [name for name in new.__struct_fields__ if getattr(old, name) != getattr(new, name)]
    if "tokenizer_sha256" in changed:
        difference = "another tokenizer"
    elif "chat" in changed:
        difference = "chats" if old.chat else "plain text"
        if old.chat and new.chat:
            difference = "another chat template, or another choice of replies"
    elif changed:
        difference = f"{changed[0]} set to {getattr(old, changed[0])!r}"
    elif [(i.path, i.format) for i in earlier.inputs] != [(i.path, i.format) for i in plan.inputs]:
        difference = "other input files, or another order of them"
    elif earlier.complete and (index := _first_changed(earlier, plan)) is not None:
        difference = f"an earlier state of {plan.inputs[index].path}"
    else:
        return
    raise TokkitError(f"{folder}: it holds a corpus made with {difference}. {_START_OVER}")


def _first_changed(earlier: Manifest, plan: Manifest) -> int | None:
    pairs = enumerate(zip(earlier.inputs, plan.inputs, strict=True))
    return next((index for index, (old, new) in pairs if old != new), None)


def _valid_shards(folder: Path, earlier: Manifest, plan: Manifest) -> list[Shard]:
    """The shards before the first one that is damaged or whose input file has changed."""
    changed = _first_changed(earlier, plan)
    width = {"uint16": 2, "uint32": 4}[plan.dtype]

    def is_whole(name: str, least: int) -> bool:
        path = folder / name
        return path.is_file() and path.stat().st_size >= least + _NPY_HEADER

    def is_valid(shard: Shard) -> bool:
        return (
            shard.last_input < (len(plan.inputs) if changed is None else changed)
            and is_whole(shard.ids, shard.tokens * width)
            and is_whole(shard.offsets, (shard.documents + 1) * 8)
            and (shard.mask is None or is_whole(shard.mask, shard.tokens))
        )

    shards = list(takewhile(is_valid, earlier.shards))
    if len(shards) < len(earlier.shards):
        cause = "a shard is missing or cut short"
        if changed is not None:
            cause = f"{plan.inputs[changed].path} has changed"
        message = f"{folder}: {cause}, so the shards from number {len(shards)} on are made again."
        warnings.warn(message, TokkitWarning, stacklevel=2)
    return shards
