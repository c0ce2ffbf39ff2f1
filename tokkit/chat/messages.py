"""What a template sees of the caller's input: plain data, tidied as transformers tidies it."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tokkit.chat.templates import traced
from tokkit.chat.templates.estimates import ITEM
from tokkit.chat.templates.sandbox import Template
from tokkit.chat.tools import tool_schema
from tokkit.errors import TokkitError

_OWN_ROLES = ("system", "developer", "assistant", "model")
_MEDIA = ("image", "audio", "video")
_REASONING = ("reasoning_content", "thinking", "reasoning")
_RESERVED = ("messages", "tools", "documents", "add_generation_prompt")
_WORD = re.compile(r"[A-Za-z_]{1,32}")
# Appended to a prefill to find its end. Templates may test for transformers' spelling of it.
_PREFILL_END = "CONTINUE_FINAL_MESSAGE_TAG"


@dataclass(frozen=True, kw_only=True)
class ChatRequest:
    """A copy of a chat call's arguments that holds only JSON's types, and tuples."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None
    documents: list[Any] | None
    variables: dict[str, Any]
    add_generation_prompt: bool
    continued: str | None
    """The field of the last message at whose end the prompt stops."""
    size: int

    @classmethod
    def of(
        cls,
        messages: Iterable[Any],
        tools: Iterable[Any] | None,
        documents: Iterable[Any] | None,
        variables: Mapping[str, Any] | None,
        add_generation_prompt: bool | None,
        continue_final_message: bool | str,
    ) -> Self:
        if add_generation_prompt and continue_final_message:
            raise TokkitError(
                "add_generation_prompt opens a new message and continue_final_message goes on "
                "with the last one. Pass only one of them."
            )
        if not isinstance(variables, Mapping | None):
            raise TokkitError(f"variables must be a dict, not {type(variables).__name__}.")
        for name in _RESERVED:
            if name in (variables or {}):
                raise TokkitError(f"Pass {name} as an argument of its own, not among variables.")
        if tools is not None:
            tools = [tool_schema(tool) for tool in _listed("tools", tools)]
        if add_generation_prompt is None:
            add_generation_prompt = not continue_final_message
        copier = _Copier()
        field = continue_final_message if isinstance(continue_final_message, str) else "content"
        try:
            request = cls(
                messages=[_tidied(message) for message in copier.dicts("messages", messages)],
                tools=copier.copy(tools),
                documents=None if documents is None else copier.dicts("documents", documents),
                variables=copier.copy(variables or {}),
                add_generation_prompt=add_generation_prompt,
                continued=field if continue_final_message else None,
                size=copier.size,
            )
        except RecursionError:
            raise TokkitError(
                "The conversation is nested too deeply, or holds itself. Pass plain JSON data."
            ) from None
        if not request.messages:
            raise TokkitError("The conversation is empty. Pass at least one message.")
        return request

    def render(
        self,
        template: Template,
        special_tokens: Mapping[str, str],
        *,
        tracing: bool,
        marking: bool = False,
        reply: int | None = None,
    ) -> str:
        """The prompt. With `tracing` it has origins, among them REPLY for the message `reply`."""
        messages, tools, documents = self.messages, self.tools, self.documents
        variables = self.variables
        if self.continued:
            last, prefill = _with_prefill_end(messages[-1], self.continued, template.source)
            messages = [*messages[:-1], last]
        if tracing:
            messages = [_traced_message(one, index == reply) for index, one in enumerate(messages)]
            tools, documents = _traced([tools, documents], bytes([traced.CONTENT]))
            variables = {name: _traced_variable(name, value) for name, value in variables.items()}
        given = dict(
            zip(_RESERVED, (messages, tools, documents, self.add_generation_prompt), strict=True)
        )
        text = template.render(
            {**special_tokens, **variables, **given},
            input_size=self.size,
            tracing=tracing,
            marking=marking,
        )
        return _up_to_prefill_end(text, prefill) if self.continued else text


class _Copier:
    """Copies data so that no object's methods come within a template's reach."""

    def __init__(self) -> None:
        self.size = 0

    def dicts(self, name: str, values: Iterable[Any]) -> list[dict[str, Any]]:
        copies = []
        for index, value in enumerate(_listed(name, values)):
            copies.append(self.copy(value))
            if not isinstance(copies[-1], dict):
                raise TokkitError(
                    f"{name}[{index}] is of type {type(value).__name__}. "
                    "Pass a dict, a dataclass or a pydantic model."
                )
        return copies

    def copy(self, value: Any) -> Any:
        self.size += ITEM
        if isinstance(value, str):
            self.size += len(value)
            return traced.plain(value)
        if isinstance(value, (dict, Mapping)):
            return {self.copy(key): self.copy(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.copy, value))
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else float(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.copy({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        if callable(getattr(value, "model_dump", None)):
            return self.copy(value.model_dump())
        if any(kind.__name__ == "generic" for kind in type(value).__mro__):  # A NumPy scalar.
            return self.copy(value.item())
        return f"<{type(value).__name__}>"


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TokkitError(f"{name} must be a list, not {type(values).__name__}. Put it in one.")
    return list(values)


def _tidied(message: dict[str, Any]) -> dict[str, Any]:
    """The message without fields that are None, and with its reasoning under both usual names."""
    message = {key: value for key, value in message.items() if value is not None}
    for name in _REASONING:
        if name in message:
            return {"thinking": message[name]} | message | {"reasoning_content": message[name]}
    return message


def _traced(value: Any, origin: bytes) -> Any:
    if isinstance(value, str):
        return traced.traced(value, origin * len(value))
    if isinstance(value, dict):
        return {_traced(key, origin): _traced(item, origin) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_traced(item, origin) for item in value)
    return value


def _is_word(value: Any) -> bool:
    """Templates build markers from roles and settings, so such a plain word counts as trusted."""
    return isinstance(value, str) and _WORD.fullmatch(value) is not None


def _traced_message(message: dict[str, Any], is_reply: bool) -> dict[str, Any]:
    role = message.get("role")
    flags = (0 if role in _OWN_ROLES else traced.FOREIGN) | (traced.REPLY if is_reply else 0)
    origin = bytes([traced.CONTENT | flags])
    copy = {
        key if key in ("role", "content") else _traced(key, origin): _traced(value, origin)
        for key, value in message.items()
    }
    if _is_word(role):
        copy["role"] = role
    if isinstance(copy.get("content"), list | tuple):
        for part in copy["content"]:
            if isinstance(part, dict) and part.get("type") in _MEDIA:
                part["type"] = traced.plain(part["type"])
    return copy


def _traced_variable(name: Any, value: Any) -> Any:
    if _is_word(value) or str(name).endswith(("_token", "_tokens")):
        return value
    return _traced(value, bytes([traced.CONTENT]))


def _with_prefill_end(
    message: dict[str, Any], field: str, source: str
) -> tuple[dict[str, Any], str]:
    """The message with a tag after the text that is to be continued, and that text."""
    value, tag = message.get(field), _PREFILL_END + " "
    names = [field]
    if field in _REASONING:
        names = [name for name in _REASONING if message.get(name) == value]
    if not any(name in source for name in names):
        raise TokkitError(f"The chat template never reads {field!r}. Continue another field.")
    if isinstance(value, str):
        return message | dict.fromkeys(names, value + tag), value
    parts = list(value) if isinstance(value, list | tuple) else []
    for index, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            parts[index] = part | {"text": part["text"] + tag}
            return message | {field: parts}, part["text"]
    raise TokkitError(
        f"The last message has no text in {field!r} to continue. "
        "Give it some, or leave continue_final_message out."
    )


def _up_to_prefill_end(text: str, prefill: str) -> str:
    end = text.rfind(_PREFILL_END)
    if end < 0 or prefill.strip() not in text:
        raise TokkitError(
            "The chat template drops or rewrites the last message, so it cannot be continued. "
            "Leave continue_final_message out, or pass another template."
        )
    # A template that trimmed the space after the tag would have trimmed the prefill's too.
    trims = not text.startswith(" ", end + len(_PREFILL_END))
    return text[: len(text[:end].rstrip()) if trims else end]
