"""The first half of loading: find the file, tell its format, and read its facts."""

import gc
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

from tokkit.errors import TokkitError, TokkitWarning
from tokkit.formats import FORMATS
from tokkit.hookspecs import Format
from tokkit.loading import candidates, diagnosis
from tokkit.loading.places import Folder, about, locate
from tokkit.loading.settings import Settings, read_settings
from tokkit.registry import Plugin, Registry, expect, how_to_disable
from tokkit.spec.source import Source


def read_source(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    format: str | None = None,
    revision: str | None = None,
    plugins: Iterable[object] = (),
    disable: Iterable[str] = (),
) -> Source:
    """A tokenizer file's plain facts, even where no family can build it. `load` takes them back.

    The arguments are those of `load`. Of a folder's settings, the result holds only `config`.
    """
    registry = checked_registry(plugins, disable)
    chosen = None if format is None else registry.format(format)
    with no_collection():
        return read(*locate(source, revision), registry, chosen)[1]


def list_plugins(*, plugins: Iterable[object] = (), disable: Iterable[str] = ()) -> list[Plugin]:
    """Every installed plugin, working or not, by name. The options are those of `load`."""
    return Registry(FORMATS, plugins=plugins, disable=disable).plugins


def checked_registry(plugins: Iterable[object], disable: Iterable[str]) -> Registry:
    """The plugins for one call, with a warning to its caller for each that cannot be used."""
    registry = Registry(FORMATS, plugins=plugins, disable=disable)
    for plugin in registry.plugins:
        if plugin.error:
            message = f"{plugin} cannot be used: {plugin.error}. {how_to_disable(plugin)}"
            warnings.warn(message, TokkitWarning, stacklevel=3)
    return registry


@contextmanager
def no_collection() -> Iterator[None]:
    """A vocabulary is a million objects in no cycle, which the collector would walk repeatedly."""
    # Whoever finds it off leaves it alone: another thread may be about to turn it on again.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read(
    folder: Folder, named: str | None, registry: Registry, format: Format | None
) -> tuple[str, Source, Settings | None]:
    """The tokenizer file's label and facts, and the settings that go with it."""
    name = named or candidates.choose(folder, registry, format)
    label = folder.label(name)
    with about(label), folder.open(name) as file:
        format = format or _recognise(file, registry)
        file.seek(0)
        with registry.blaming(format):
            source = expect(format.read(file), Source, "read")

    for wanted, complete in format.companions.items():
        if (companion := candidates.find(folder, wanted)) is None:
            raise TokkitError(
                f"{label}: a {format.name} needs its {wanted} in the same folder. Put it there "
                "and load by path, or load the model's tokenizer.json."
            )
        with about(folder.label(companion)), folder.open(companion) as file:
            if cause := diagnosis.failed_download(file):
                raise TokkitError(cause)
            file.seek(0)
            with registry.blaming(format):
                source = expect(complete(source, file), Source, f"the reader of {wanted}")

    settings = read_settings(folder) if named is None or format.needs_config else None
    config = settings.for_families() if settings else source.config
    return label, replace(source, format=format.name, config=config), settings


def _recognise(file: BinaryIO, registry: Registry) -> Format:
    if (format := registry.format_of(file)) is None:
        raise TokkitError(diagnosis.unknown_file(file, [each.name for each in registry.formats]))
    return format
