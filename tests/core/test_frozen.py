"""A `Frozen` class behaves as the same class does under `@dataclass(frozen=True)`."""

import copy
import dataclasses
import inspect
import pickle
from dataclasses import dataclass, field

import pytest

from tokkit.frozen import Frozen
from tokkit.spec import AddedToken


class Named(Frozen):
    name: str


class Ours(Named):
    size: int = 1
    long: tuple = field(default=(), repr=False)
    notes: dict = field(default_factory=dict, compare=False)


@dataclass(frozen=True, kw_only=True)
class Theirs:
    name: str
    size: int = 1
    long: tuple = field(default=(), repr=False)
    notes: dict = field(default_factory=dict, compare=False)


class OurPair(Frozen, kw_only=False):
    left: int
    right: int = 0


@dataclass(frozen=True)
class TheirPair:
    left: int
    right: int = 0


both = pytest.mark.parametrize("cls", [Ours, Theirs])
both_pairs = pytest.mark.parametrize("cls", [OurPair, TheirPair])


@both
def test_fields_have_their_defaults_and_order(cls):
    made = cls(size=2, name="a")
    assert list(vars(made).items()) == [("name", "a"), ("size", 2), ("long", ()), ("notes", {})]
    assert made.notes is not cls(name="a").notes
    assert repr(made) == f"{cls.__name__}(name='a', size=2, notes={{}})"


@both
def test_equality_and_hash_go_by_the_compared_fields(cls):
    assert len({cls(name="a"), cls(name="a", notes={"x": 1}), cls(name="a", long=(1,))}) == 2


def test_equal_fields_of_another_class_are_not_equal():
    class Other(Named):
        pass

    assert Other(name="a") != Named(name="a") != ("a",)


@both
def test_it_is_changed_only_by_replace(cls):
    made = cls(name="a")
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.size = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        del made.size
    assert dataclasses.replace(made, size=2) == cls(name="a", size=2) != made


@both
def test_it_survives_pickle_and_copy(cls):
    made = cls(name="a", long=(1, 2))
    assert pickle.loads(pickle.dumps(made)) == copy.deepcopy(made) == made


@both
@pytest.mark.parametrize(
    ("args", "values", "fault"),
    [((), {}, "'name'"), ((), {"name": "a", "sise": 2}, "'sise'"), (("a",), {}, "positional")],
)
def test_wrong_arguments_are_named(cls, args, values, fault):
    with pytest.raises(TypeError, match=fault):
        cls(*args, **values)


@both_pairs
def test_positional_fields_are_given_once_and_can_be_matched(cls):
    assert cls(1, 2) == cls(1, right=2) != cls(1)
    assert cls.__match_args__ == ("left", "right")
    with pytest.raises(TypeError):
        cls(1, left=1)
    with pytest.raises(TypeError):
        cls(1, 2, 3)


@pytest.mark.parametrize(("ours", "theirs"), [(Ours, Theirs), (OurPair, TheirPair)])
def test_the_signature_shows_the_fields(ours, theirs):
    def shown(cls):
        parameters = inspect.signature(cls).parameters.values()
        return [(p.name, p.kind, p.annotation, p.default is p.empty) for p in parameters]

    assert shown(ours) == shown(theirs)


@pytest.mark.parametrize("options", [{}, {"kw_only": True}, {"slots": True}])
def test_a_subclass_of_a_spec_class_may_be_a_frozen_dataclass(options):
    @dataclass(frozen=True, **options)
    class Tagged(AddedToken):
        tag: str
        notes: list = field(default_factory=list, compare=False)

    made = Tagged(text="<a>", id=1, tag="x")
    assert (made.text, made.tag, made.notes) == ("<a>", "x", [])
    assert dataclasses.replace(made, notes=[1]) == made != dataclasses.replace(made, tag="y")
    kind = inspect.signature(Tagged).parameters["tag"].kind
    assert (kind is inspect.Parameter.KEYWORD_ONLY) == ("kw_only" in options)
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.tag = "y"
