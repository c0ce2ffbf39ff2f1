"""The functions of Python stages, which a tokkit.json holds by name alone."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NoReturn

from tokkit.errors import TokkitError
from tokkit.frozen import Frozen
from tokkit.hookspecs import Family
from tokkit.spec import Spec


class NamedFunction(Frozen, kw_only=False):
    """Stands in for a Python stage's function until a plugin supplies it. Nothing is imported."""

    name: str

    def __call__(self, text: str) -> NoReturn:
        raise self.refusal()

    def refusal(self) -> TokkitError:
        return TokkitError(
            f"one of its stages is the Python function {self.name!r:.200}, which no plugin offers, "
            "and tokkit runs no code on a file's word. Install the plugin that it was made with, "
            "or pass plugins=[...] with a Family that lists it in `functions`."
        )


def function_name(function: Any) -> str:
    owner = function if hasattr(function, "__qualname__") else type(function)
    return f"{owner.__module__}:{owner.__qualname__}"


def with_functions(spec: Spec, families: Iterable[Family]) -> Spec:
    """The Spec as it was read, with the functions that the families offer under their names."""
    offered = {function_name(each): each for family in families for each in family.functions}

    def restored(stage: Any) -> Any:
        if not isinstance(named := getattr(stage, "function", None), NamedFunction):
            return stage
        if named.name not in offered:
            raise named.refusal()
        return type(stage)(function=offered[named.name])

    return replace(
        spec,
        normalizers=tuple(map(restored, spec.normalizers)),
        splitters=tuple(map(restored, spec.splitters)),
    )
