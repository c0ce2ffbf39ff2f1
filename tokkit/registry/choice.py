"""Chooses a file's format and family, and runs their code."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO, TypeVar

from tokkit.errors import TokkitError
from tokkit.hookspecs import Claim, Family, Format, WriteContext
from tokkit.registry.discovery import (
    DISABLE_VARIABLE,
    Part,
    Plugin,
    described,
    expect,
    find_plugins,
    how_to_disable,
    kind_of,
    listed,
    noun,
    parts_of,
)
from tokkit.spec import Spec
from tokkit.spec.source import Source

_Part = TypeVar("_Part", bound=Part)
_ITSELF = "itself"
"""Stands for the version of the plugin that holds the built-in formats."""


class Registry:
    """What the core and the plugins offer for one call."""

    def __init__(
        self,
        built_in: Sequence[Format],
        *,
        plugins: Iterable[object] = (),
        disable: Iterable[str] = (),
    ) -> None:
        core = Plugin(name="core", distribution="tokkit", version=_ITSELF, formats=built_in)
        self.plugins = find_plugins(core, plugins, disable)
        self._parts = [(p, part) for p in (core, *self.plugins) for part in parts_of(p)]
        self._formats, self._families = self._offers(Format), self._offers(Family)
        self.formats, self.families = self.all(Format), self.all(Family)

    def all(self, kind: type[_Part]) -> list[_Part]:
        """Every `Format`, every `Family`, or all that another hook gives."""
        return [part for _, part in self._offers(kind)]

    def named(self, kind: type[_Part], name: str) -> _Part:
        if found := [(plugin, part) for plugin, part in self._offers(kind) if part.name == name]:
            return _only(noun(kind), found)
        raise TokkitError(
            f"unknown {noun(kind)} {name!r}. Choose from "
            f"{listed(part.name for part in self.all(kind))}, or install a plugin for it."
        )

    def format(self, name: str) -> Format:
        return self.named(Format, name)

    def family(self, name: str) -> Family:
        return self.named(Family, name)

    def format_of(self, file: BinaryIO) -> Format | None:
        """The one format that the content matches, if any does."""
        matching = []
        for plugin, each in self._formats:
            file.seek(0)
            with self.blaming(each):
                if each.matches(file):
                    matching.append((plugin, each))
        return _only("format", matching) if matching else None

    def family_of(self, source: Source) -> tuple[Family, Claim] | None:
        """The family with the most specific claim, if any has one."""
        bids = []
        for plugin, family in self._families:
            with self.blaming(family):
                if (claim := family.claim(source)) is not None:
                    bids.append((plugin, family, expect(claim, Claim, "claim")))
        if not bids:
            return None
        best = max((claim for _, _, claim in bids), key=lambda claim: claim.specificity)
        tied = [(p, family) for p, family, claim in bids if claim.specificity == best.specificity]
        return _only("family", tied), best

    def build(self, family: Family, source: Source, derived: Sequence[str] = ()) -> Spec:
        """The family's Spec, built after its base's. `derived` names the families based on it."""
        if family.base is not None:
            if family.base in (chain := (*derived, family.name)):
                circle = " -> ".join(map(repr, (*chain, family.base)))
                raise TokkitError(f"the families {circle} build on themselves. Correct a base.")
            try:
                base = self.family(family.base)
            except TokkitError as error:
                raise TokkitError(f"the base of the family {family.name!r}: {error}") from error
            spec = self.build(base, replace(source, family=base.name), chain)
            source = replace(source, spec=spec)
        with self.blaming(family):
            return expect(family.build(source), Spec, "build")

    def write_context(self) -> WriteContext:
        def build(source: Source) -> Spec | None:
            claimed = self.family_of(source)
            return self.build(claimed[0], source) if claimed else None

        return WriteContext(families=self.families, build=build)

    @contextmanager
    def blaming(self, part: Part) -> Iterator[None]:
        """Turn whatever a plugin's code raises into a TokkitError that names the plugin."""
        try:
            yield
        except (TokkitError, Warning):
            raise
        except Exception as error:
            plugin = next(p for p, each in self._parts if each is part)
            if plugin.version == _ITSELF:
                raise TokkitError(
                    f"cannot be read as {part.name} ({described(error)}). "
                    "If the file is damaged, download it again."
                ) from error
            raise TokkitError(
                f"{plugin} failed in its {noun(kind_of(part))} {part.name!r} "
                f"({described(error)}). Check the file, or report this to the plugin's author. "
                + how_to_disable(plugin)
            ) from error

    def _offers(self, kind: type[_Part]) -> list[tuple[Plugin, _Part]]:
        return [(plugin, part) for plugin, part in self._parts if isinstance(part, kind)]


def _only(kind: str, offers: list[tuple[Plugin, _Part]]) -> _Part:
    for plugin, _ in offers:
        if plugin.error:
            raise TokkitError(
                f"{plugin} cannot be used: {plugin.error}. Uninstall one of them, or name its "
                f"distribution in disable=[...] or in {DISABLE_VARIABLE}."
            )
    if len(offers) > 1:
        rivals = " and ".join(
            repr(part.name) + ("" if plugin.version == _ITSELF else f" of {plugin}")
            for plugin, part in offers
        )
        raise TokkitError(
            f"{rivals} have an equal claim to be its {kind}. "
            f"Choose with {kind}={offers[0][1].name!r}, or disable a plugin."
        )
    return offers[0][1]
