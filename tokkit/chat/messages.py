"""The arguments of a chat call, copied into plain data and tidied as transformers tidies them."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple, Self, TypeAlias
from uuid import UUID

from tokkit.chat.templates import traced
from tokkit.chat.templates.estimates import ITEM
from tokkit.chat.tools import tool_schema
from tokkit.errors import TokkitError, python_or_cli

Message: TypeAlias = dict[str, Any]

MEDIA = ("image", "audio", "video")
"""The types of parts that templates write a placeholder for."""
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning", "thought", "think", "tool_plan")
"""Where templates read an assistant's reasoning. transformers knows the first three."""
SYSTEM_ROLES = ("system", "developer")

_RESERVED = ("messages", "tools", "documents", "add_generation_prompt")


@dataclass(frozen=True)
class Opaque:
    """Stands for an object that JSON has no type for, such as an image."""

    type_name: str


class ChatRequest(NamedTuple):
    """A copy of a chat call's arguments that holds only JSON's types, tuples and `Opaque`."""

    messages: list[Message]
    variables: dict[str, Any]
    tools: list[Any] | None = None
    documents: list[Any] | None = None
    add_generation_prompt: bool = False
    continued: str | None = None
    """The field of the last message at whose end the prompt stops."""
    adapt: bool = False
    """Whether the messages are to be given the form that the template needs."""
    has_opaque: bool = False
    moved: frozenset[int] = frozenset()
    """The replies whose text adaptation has moved into their reasoning."""
    size: int = 0
    """About how many characters the caller gave. The template's limits grow with it."""

    @classmethod
    def of(
        cls,
        messages: Iterable[Any],
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        add_generation_prompt: bool | None = None,
        continue_final_message: bool | str = False,
        adapt: bool = True,
    ) -> Self:
        """The request for `render_chat`'s arguments."""
        if add_generation_prompt and continue_final_message:
            raise TokkitError(
                f"{python_or_cli('add_generation_prompt', '--add-generation-prompt')} opens a new "
                "message and "
                f"{python_or_cli('continue_final_message', '--continue-final-message')} "
                "goes on with the last one. Pass only one of them."
            )
        if variables is not None and not isinstance(variables, Mapping):
            raise TokkitError(f"variables must be a dict, not {type(variables).__name__}.")
        for name in variables or ():
            if name in _RESERVED:
                raise TokkitError(f"Pass {name} as an argument of its own, not among variables.")
        if add_generation_prompt is None:
            add_generation_prompt = not continue_final_message
        copier = _Copier(adapt)
        field = continue_final_message if isinstance(continue_final_message, str) else "content"
        try:
            request = cls(
                messages=[_tidied(message) for message in copier.dicts("messages", messages)],
                tools=copier.tools(tools),
                documents=None if documents is None else copier.dicts("documents", documents),
                variables=copier.copy(variables) if variables else {},
                add_generation_prompt=add_generation_prompt,
                continued=field if continue_final_message else None,
                adapt=adapt,
                has_opaque=copier.has_opaque,
                size=copier.size,
            )
        except RecursionError:
            raise TokkitError(
                "The conversation is nested too deeply, or holds itself. Pass plain JSON data."
            ) from None
        if not request.messages:
            raise TokkitError("The conversation is empty. Pass at least one message.")
        return request


def is_reply(message: Message) -> bool:
    """Whether the model wrote this message."""
    return message.get("role") in ("assistant", "model")


def reasoning_of(message: Message) -> Any:
    """A message's reasoning, under whichever name it has. None if it has none."""
    return next((message[name] for name in REASONING_FIELDS if name in message), None)


def is_missing(value: Any) -> bool:
    """Whether a value is None, or the NaN that pandas puts in an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


class _Copier:
    """Copies data so that no object's methods come within a template's reach."""

    def __init__(self, adapt: bool) -> None:
        self.size = 0
        self.has_opaque = False
        self._adapt = adapt

    def dicts(self, name: str, values: Iterable[Any]) -> list[dict[str, Any]]:
        copies = []
        for index, value in enumerate(as_list(name, values)):
            copies.append(self.copy(value))
            if not isinstance(copies[-1], dict):
                raise TokkitError(
                    f"{name}[{index}] is of type {type(value).__name__}. "
                    "Pass a dict, a dataclass or a pydantic model."
                )
        return copies

    def tools(self, tools: Any) -> list[Any] | None:
        if self._adapt and isinstance(tools, str):  # Data sets keep schemas as JSON text.
            try:
                tools = json.loads(tools)
            except ValueError as error:
                raise TokkitError(f"tools must be a list, or a list's JSON ({error}).") from None
        if is_missing(tools):
            return None
        listed = as_list("tools", tools)
        models = [one.model_dump() if _is_model(one) else one for one in listed]
        return [self.copy(tool_schema(tool)) for tool in models]

    def copy(self, value: Any) -> Any:
        self.size += ITEM
        if isinstance(value, str):
            self.size += len(value)
            return traced.plain(value)
        if isinstance(value, (dict, Mapping)):
            return {
                self.copy(key): self._medium(key, item, value) if key in MEDIA else self.copy(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.copy, value))
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else float(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.copy({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        if _is_model(value):
            return self.copy(value.model_dump())
        return self._other(value)

    def _medium(self, key: Any, item: Any, owner: Mapping[Any, Any]) -> Any:
        # An image's pixels or a sound's samples are for the model's processor, not its template.
        if hasattr(item, "shape") and owner.get("type") == key:
            return self._opaque(item)
        return self.copy(item)

    def _other(self, value: Any) -> Any:
        # NumPy and pandas are known by their classes' names, so that neither is imported.
        kinds = {kind.__name__ for kind in type(value).__mro__}
        if "generic" in kinds:
            return self.copy(value.item())
        if self._adapt:
            if isinstance(value, Enum):
                return self.copy(value.value)
            if "ndarray" in kinds:
                return self.copy(value.tolist())
            if "Series" in kinds:
                return self.copy(value.to_dict())
            if kinds & {"NAType", "NaTType"}:
                return None
        if isinstance(value, date | time | timedelta | Decimal | UUID | PurePath):
            return self.copy(str(value))
        return self._opaque(value)

    def _opaque(self, value: Any) -> Opaque | str:
        name = type(value).__name__
        self.has_opaque = True
        return Opaque(name) if self._adapt else f"<{name}>"


def _is_model(value: Any) -> bool:
    return callable(getattr(value, "model_dump", None)) and not isinstance(value, type)


def as_list(name: str, values: Any) -> list[Any]:
    """The items of the argument with this name, which may also be a pandas `DataFrame`."""
    if type(values) is list:
        return values
    if type(values).__name__ == "DataFrame" and hasattr(values, "iterrows"):
        return list(values.to_dict("records"))
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TokkitError(f"{name} must be a list, not {type(values).__name__}. Put it in one.")
    return list(values)


def _tidied(message: Message) -> Message:
    """The message without empty fields. Reasoning goes in `thinking` and `reasoning_content`."""
    message = {key: value for key, value in message.items() if not is_missing(value)}
    for name in REASONING_FIELDS[:3]:
        if name in message:
            return {"thinking": message[name]} | message | {"reasoning_content": message[name]}
    return message
