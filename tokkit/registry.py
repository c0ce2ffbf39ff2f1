"""Finds the plugins, and chooses a file's format and family among what they bring."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from typing import BinaryIO, TypeVar

import pluggy

from tokkit import hookspecs
from tokkit.errors import TokkitError
from tokkit.formats import FORMATS
from tokkit.hookspecs import API_VERSION, Claim, Family, Format
from tokkit.installed import EntryPoint, entry_points
from tokkit.source import Source
from tokkit.spec import Spec

DISABLE_VARIABLE = "TOKKIT_DISABLE_PLUGINS"
_HOOKS = ("tokkit_formats", "tokkit_families")
_Part = TypeVar("_Part", Format, Family)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A plugin as tokkit found it."""

    name: str
    distribution: str | None = None
    """The package that installed it. None for one that was passed in `plugins`."""
    version: str | None = None
    formats: Sequence[Format] = ()
    families: Sequence[Family] = ()
    error: str | None = None
    """Why it cannot be used."""
    disabled: bool = False

    def __str__(self) -> str:
        origin = f"{self.distribution} {self.version}" if self.distribution else "in process"
        return f"plugin {self.name!r} ({origin})"


_CORE = Plugin(name="core", distribution="tokkit", version="itself", formats=FORMATS)


def list_plugins(*, plugins: Iterable[object] = (), disable: Iterable[str] = ()) -> list[Plugin]:
    """Every installed plugin, working or not, by name. The options are those of `load`."""
    installed = entry_points()
    if isinstance(plugins, str) or not isinstance(plugins, Iterable):
        plugins = [plugins]
    unwanted = {disable} if isinstance(disable, str) else set(disable)
    known = {name for point in installed for name in (point.name, point.distribution) if name}
    if unknown := unwanted - known:
        raise TokkitError(
            f"cannot disable {_listed(unknown)}: no such plugin is installed. "
            f"The plugins are {_listed(point.name for point in installed)}."
        )
    unwanted.update(os.environ.get(DISABLE_VARIABLE, "").replace(",", " ").split())

    enabled = [point for point in installed if not unwanted & {point.name, point.distribution}]
    found = [
        _import(point) if point in enabled else replace(_listed_as(point), disabled=True)
        for point in installed
    ]
    # A plugin's own tests pass its module, which may well be installed too.
    modules = {point.value for point in enabled}
    found += (_adopt(each) for each in plugins if getattr(each, "__name__", None) not in modules)
    return sorted(_with_clashes(found), key=lambda plugin: (plugin.name, str(plugin)))


class Registry:
    """The formats and families on offer for one call."""

    def __init__(self, *, plugins: Iterable[object] = (), disable: Iterable[str] = ()) -> None:
        self.plugins = list_plugins(plugins=plugins, disable=disable)
        self._formats = [(p, each) for p in (_CORE, *self.plugins) for each in p.formats]
        self._families = [(p, each) for p in self.plugins for each in p.families]

    @property
    def formats(self) -> list[Format]:
        return [each for _, each in self._formats]

    @property
    def families(self) -> list[Family]:
        return [each for _, each in self._families]

    def format(self, name: str) -> Format:
        return _named("format", name, self._formats)

    def family(self, name: str) -> Family:
        return _named("family", name, self._families)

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
        """The family's Spec, on top of its base's. `derived` are those that wait for this one."""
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

    @contextmanager
    def blaming(self, part: Format | Family) -> Iterator[None]:
        """Turn whatever a plugin's code raises into a TokkitError that names the plugin."""
        try:
            yield
        except (TokkitError, Warning):
            raise
        except Exception as error:
            plugin = next(p for p, each in (*self._formats, *self._families) if each is part)
            if plugin is _CORE:
                raise TokkitError(
                    f"cannot be read as {part.name} ({_described(error)}). "
                    "If the file is damaged, download it again."
                ) from error
            raise TokkitError(
                f"{plugin} failed in its {type(part).__name__.lower()} {part.name!r} "
                f"({_described(error)}). Check the file, or report this to the plugin's author. "
                + how_to_disable(plugin)
            ) from error


_Result = TypeVar("_Result")


def expect(value: object, kind: type[_Result], function: str) -> _Result:
    """What a plugin's function returned, once it is known to be of the right type."""
    if not isinstance(value, kind):
        raise TypeError(f"{function} gave a {type(value).__name__}, not a tokkit.{kind.__name__}")
    return value


def how_to_disable(plugin: Plugin) -> str:
    if plugin.distribution is None:
        return "To do without it, leave it out of plugins=."
    return f"To do without it, pass disable=[{plugin.name!r}] or set {DISABLE_VARIABLE}."


def _listed_as(point: EntryPoint) -> Plugin:
    return Plugin(name=point.name, distribution=point.distribution, version=point.version)


@cache
def _import(point: EntryPoint) -> Plugin:
    plugin = _listed_as(point)
    try:
        return _call_hooks(plugin, point.load())
    except (Exception, SystemExit) as error:
        return replace(plugin, error=_described(error))


def _adopt(namespace: object) -> Plugin:
    """The caller's own plugin. Its faults are raised at once, since it was asked for."""
    if isinstance(namespace, str):
        raise TokkitError(
            f"plugins= takes modules, not names such as {namespace!r}. Import it and pass the "
            "module. An installed plugin needs no mention."
        )
    if isinstance(namespace, Format):
        return Plugin(name=namespace.name, formats=(namespace,))
    if isinstance(namespace, Family):
        return Plugin(name=namespace.name, families=(namespace,))
    plugin = Plugin(name=getattr(namespace, "__name__", type(namespace).__name__))
    try:
        return _call_hooks(plugin, namespace)
    except Exception as error:
        raise TokkitError(f"{plugin} cannot be used: {_described(error)}") from error


def _call_hooks(plugin: Plugin, namespace: object) -> Plugin:
    wanted = getattr(namespace, "TOKKIT_API_VERSION", API_VERSION)
    if wanted != API_VERSION:
        raise TokkitError(
            f"it needs version {wanted!r} of the plugin API, and this tokkit has version "
            f"{API_VERSION}. Upgrade the older of the two"
        )
    # A manager for each plugin keeps one's failure from the others.
    manager = pluggy.PluginManager("tokkit")
    manager.add_hookspecs(hookspecs)
    manager.register(namespace)
    hooks = {caller.name for caller in manager.get_hookcallers(namespace) or ()}
    if misspelt := hooks.difference(_HOOKS):
        raise TokkitError(f"unknown hook {_listed(misspelt)}. The hooks are {_listed(_HOOKS)}")
    if unmarked := {name for name in _HOOKS if hasattr(namespace, name)} - hooks:
        raise TokkitError(f"{_listed(unmarked)} lacks the decorator @tokkit.hookimpl")
    if not hooks:
        raise TokkitError(f"it implements neither of the hooks {_listed(_HOOKS)}")
    return replace(
        plugin,
        formats=_collect(manager.hook.tokkit_formats, Format),
        families=_collect(manager.hook.tokkit_families, Family),
    )


def _collect(hook: pluggy.HookCaller, kind: type[_Part]) -> tuple[_Part, ...]:
    results = hook()  # pluggy leaves out a result that is None.
    if len(results) < len(hook.get_hookimpls()) or any(isinstance(r, kind) for r in results):
        raise TokkitError(f"{hook.name} must return a list of tokkit.{kind.__name__}")
    parts = tuple(expect(part, kind, hook.name) for result in results for part in result)
    names = [part.name for part in parts]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise TokkitError(f"{hook.name} gives the name {_listed(repeated)} twice")
    return parts


def _with_clashes(plugins: list[Plugin]) -> list[Plugin]:
    """Both plugins that use one name get an error, so that load order decides nothing."""
    everyone = [*plugins, _CORE]
    names = [_names(plugin) for plugin in everyone]
    for one, other in permutations(range(len(everyone)), 2):
        if shared := names[one] & names[other]:
            error = f"the {min(shared)} is also used by {everyone[other]}"
            everyone[one] = replace(everyone[one], error=error)
    return everyone[:-1]


def _names(plugin: Plugin) -> set[str]:
    if plugin.disabled or plugin.error:
        return set()
    return {
        *([f"plugin name {plugin.name!r}"] if plugin.distribution and plugin is not _CORE else []),
        *(f"format name {each.name!r}" for each in plugin.formats),
        *(f"family name {each.name!r}" for each in plugin.families),
    }


def _named(kind: str, name: str, offers: list[tuple[Plugin, _Part]]) -> _Part:
    if found := [(plugin, part) for plugin, part in offers if part.name == name]:
        return _only(kind, found)
    raise TokkitError(
        f"unknown {kind} {name!r}. Choose from {_listed(part.name for _, part in offers)}, "
        "or install a plugin for it."
    )


def _only(kind: str, offers: list[tuple[Plugin, _Part]]) -> _Part:
    for plugin, _ in offers:
        if plugin.error:
            raise TokkitError(
                f"{plugin} cannot be used: {plugin.error}. Uninstall one of them, or name its "
                f"distribution in disable=[...] or in {DISABLE_VARIABLE}."
            )
    if len(offers) > 1:
        rivals = " and ".join(
            repr(part.name) + ("" if plugin is _CORE else f" of {plugin}")
            for plugin, part in offers
        )
        raise TokkitError(
            f"{rivals} have an equal claim to be its {kind}. "
            f"Choose with {kind}={offers[0][1].name!r}, or disable a plugin."
        )
    return offers[0][1]


def _described(error: BaseException) -> str:
    text = str(error).rstrip(".")
    return text if isinstance(error, TokkitError) else f"{type(error).__name__}: {text}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(set(names)))) or "none"
