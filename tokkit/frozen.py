"""Frozen dataclasses that cost next to nothing to define.

`@dataclass(frozen=True)` writes and compiles six methods for each class. For the fifty classes
that a load needs, that adds two thirds to the work of importing tokkit. Here they share one set
of methods.
"""

import inspect
from collections.abc import Callable
from copy import copy
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from itertools import pairwise
from typing import Any, ClassVar, cast, dataclass_transform


class _Signature:
    """Shows `help` and editors the fields, where they would find `*args, **values`."""

    def __get__(self, instance: object, cls: Any) -> inspect.Signature:
        if instance is not None or cls is Frozen:
            raise AttributeError("__signature__")
        return inspect.Signature(sorted(map(_parameter, fields(cls)), key=lambda each: each.kind))


def _parameter(each: Field[Any]) -> inspect.Parameter:
    kinds = inspect.Parameter
    default = each.default if each.default_factory is MISSING else each.default_factory()
    return inspect.Parameter(
        each.name,
        kinds.KEYWORD_ONLY if each.kw_only else kinds.POSITIONAL_OR_KEYWORD,
        default=kinds.empty if default is MISSING else default,
        annotation=each.type,
    )


class _FieldDocs:
    """A class's `__doc__`, followed for `help` by the string under each field.

    Python discards those strings, so they are read from the source when someone asks.
    """

    def __init__(self, text: "str | _FieldDocs | None") -> None:
        self._text: str = text._text if isinstance(text, _FieldDocs) else text or ""

    def __get__(self, instance: object, cls: type) -> str | None:
        from textwrap import indent

        docs: dict[str, str] = {}
        for each in cls.__mro__[: cls.__mro__.index(Frozen)]:
            for name, text in _own_docs(each).items():
                docs[name] = f"{docs[name]}\n{text}" if name in docs else text
        listing = "\n".join(f"{name}\n{indent(text, '    ')}" for name, text in docs.items())
        fields = f"\n\nFields:\n{indent(listing, '    ')}" if docs else ""
        return (inspect.cleandoc(self._text) + fields).strip() or None


def _own_docs(cls: type) -> dict[str, str]:
    import ast
    from textwrap import dedent

    try:
        body = getattr(ast.parse(dedent(inspect.getsource(cls))).body[0], "body", [])
    except (OSError, TypeError, SyntaxError):
        return {}
    docs = {}
    for statements in pairwise(body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = inspect.cleandoc(text)
    return docs


def _collect_fields(cls: type, kw_only: bool) -> dict[str, Field[Any]]:
    """The inherited and the new fields. The class is left as it is, for a decorator to process."""
    annotations = inspect.get_annotations(cls)
    body = {name: getattr(cls, name) for name in annotations if hasattr(cls, name)}
    body = {name: copy(each) if isinstance(each, Field) else each for name, each in body.items()}
    body |= {"__annotations__": annotations, "__module__": cls.__module__, "__doc__": "A copy."}
    new: type = type(cls.__name__, (), body)
    dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(new)
    tables = (getattr(each, "__dataclass_fields__", {}) for each in (*cls.__mro__[:0:-1], new))
    return {name: each for table in tables for name, each in table.items()}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class _MarkedFrozen:
    """`dataclass(frozen=True)` accepts only bases that it made frozen itself."""


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Frozen(_MarkedFrozen):
    """A subclass is a frozen dataclass, without a decorator. `replace` and `fields` work on it.

    Its fields are keyword-only, unless it is defined with `kw_only=False`. A subclass may also
    be decorated with `@dataclass(frozen=True)`, and then gets the standard library's methods.
    """

    __signature__ = _Signature()
    _defaults: ClassVar[dict[str, Any]]
    _factories: ClassVar[dict[str, Callable[[], Any]]]
    _required: ClassVar[frozenset[str]]
    _positional: ClassVar[list[str]]
    _compared: ClassVar[list[str]]
    _shown: ClassVar[list[str]]

    def __init_subclass__(cls, *, kw_only: bool = True) -> None:
        super().__init_subclass__()
        if "__dataclass_fields__" not in vars(cls):  # `slots=True` copies a finished class.
            cls.__dataclass_fields__ = _collect_fields(cls, kw_only)
        cls.__doc__ = cast(str, _FieldDocs(vars(cls).get("__doc__")))
        own = fields(cls)
        cls._defaults = {f.name: f.default for f in own}
        cls._factories = {f.name: f.default_factory for f in own if f.default_factory != MISSING}
        cls._required = frozenset(f.name for f in own if f.default is f.default_factory is MISSING)
        cls._positional = [f.name for f in own if not f.kw_only]
        if cls._positional:
            cls.__match_args__ = tuple(cls._positional)  # type: ignore[assignment,misc]
        cls._compared = [f.name for f in own if f.compare]
        cls._shown = [f.name for f in own if f.repr]

    def __init__(self, /, *args: Any, **values: Any) -> None:
        named = dict(zip(self._positional, args, strict=False), **values)
        is_complete = self._required <= named.keys() <= self._defaults.keys()
        if not is_complete or len(named) < len(args) + len(values):
            inspect.signature(type(self)).bind(*args, **values)  # Raises, and names the argument.
        vars(self).update(self._defaults, **named)
        for name, factory in self._factories.items():
            if name not in named:
                vars(self)[name] = factory()
        self.__post_init__()

    def __post_init__(self) -> None:
        """As in any dataclass."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Frozen) and type(other) is type(self):
            return self._key() == other._key()
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)
        return f"{type(self).__qualname__}({shown})"

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}. Use dataclasses.replace.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

    def _key(self) -> tuple[Any, ...]:
        return tuple(map(vars(self).__getitem__, self._compared))
