"""Python functions as tools, against transformers' schemas."""

import json
from enum import Enum
from typing import Any, List, Literal, Optional, Union  # noqa: UP035

import pytest
from transformers.utils import get_json_schema

from support import chats
from tokkit import TokkitError

TOK = chats.byte_tokenizer()


class Unit(Enum):
    CELSIUS = "c"
    KELVIN = 0


def weather(city: str, /, unit: str = "c", *, days: int | None = None) -> float:
    """Get the weather.

    It may be wrong.

    Args:
        city (str): Where to look,
            note: by its English name.

        unit: The scale (choices: [" c", "f"])
        days:
            How far ahead.

    Returns:
        Degrees,
        more or less.

    Raises:
        KeyError: For Atlantis.
    """


def now() -> object:
    """The time."""


class Clock:
    def wind(self, turns: "int") -> None:
        """Wind it.

        Args:
            turns: How often.
        """


def taking(hint):
    def tool(value):
        """Do it.

        Args:
            value: What with.
        """

    tool.__annotations__ = {"value": hint}
    return tool


HINTS = [
    *(bool, float, list, tuple, dict, Any, None, Unit, Literal["a", 1, None], List, List[int]),  # noqa: UP006
    *(list[list[str]], dict[str, int | str], tuple[int, str], list | tuple, int | list[int] | None),
    *(Optional[Unit], Union[str, int, None], Literal["a"] | int, Optional[Any]),  # noqa: UP007, UP045
]


def schema(tool):
    return TOK.render_chat([chats.user("")], tools=[tool], template="{{ tools[0]|tojson }}")


@pytest.mark.parametrize("tool", [weather, now, Clock().wind, Clock.wind, *map(taking, HINTS)])
def test_a_function_gets_transformers_schema_in_the_same_order(tool):
    assert schema(tool) == json.dumps(get_json_schema(tool))


def undescribed(value: int):
    """Says nothing of its argument."""


def unhinted(value):
    """Args:
    value: Anything.
    """


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        (lambda: None, "no docstring"),
        (undescribed, "does not describe value"),
        (unhinted, "no type hint"),
        (taking(Clock), "no JSON type"),
        (taking(set[int]), "no JSON type"),
        (taking(tuple[int, ...]), "should be a list"),
        (taking(Literal[b"a"]), "choices"),
        (taking("Missing"), "Missing"),
        ("weather", "Pass a JSON schema"),
    ],
)
def test_a_function_without_a_schema_is_an_error_that_says_why(tool, cause):
    with pytest.raises(TokkitError, match=cause):
        schema(tool)
