"""Converts messages to the form that a template needs. Those already in it are not changed."""

import hashlib
import json
import re
from collections import deque
from typing import Any

from tokkit.chat import tables
from tokkit.chat.messages import (
    MEDIA,
    REASONING_FIELDS,
    ChatRequest,
    Message,
    is_missing,
    is_reply,
    reasoning_of,
)
from tokkit.chat.traits import Traits
from tokkit.errors import TokkitError, python_or_cli

_ROLES = {"system": "system", "developer": "system", "user": "user", "tool": "tool"}
_ROLES |= {"assistant": "assistant", "model": "assistant", "ipython": "tool", "function": "tool"}
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


def adapted(request: ChatRequest, traits: Traits) -> tuple[ChatRequest, list[str]]:
    """The request in the template's form, and descriptions of the parts that it cannot hold."""
    tools = request.tools and [_tool(tool, traits) for tool in request.tools]
    adapter = _Adapter(traits, tools or [])
    messages = [adapter.message(index, one) for index, one in enumerate(request.messages)]
    if request.continued == "content" and "content" not in request.messages[-1]:
        messages[-1].pop("content", None)
    with_calls = [index for index, message in enumerate(messages) if "tool_calls" in message]
    moved = frozenset(i for i in with_calls if _move_text_to_reasoning(messages, i, traits))
    return request._replace(messages=messages, tools=tools, moved=moved), adapter.dropped


def _move_text_to_reasoning(messages: list[Message], index: int, traits: Traits) -> bool:
    """Append the text beside a call to its reasoning, if the template cannot write it as text."""
    message = messages[index]
    if not (message.get("tool_calls") and is_reply(message) and (text := message.get("content"))):
        return False
    if isinstance(text, list) and all(isinstance(p, dict) and "text" in p for p in text):
        text = "".join(str(part["text"]) for part in text)
    names = [name for name in REASONING_FIELDS if name in message]
    reasoning = message[names[0]] if names else ""
    has_result = index + 1 < len(messages) and messages[index + 1].get("role") == "tool"
    has_no_place = (has_result and traits.writes_text_after_results) or (
        names and traits.refuses_text_with_reasoning
    )
    if not (has_no_place and isinstance(text, str) and isinstance(reasoning, str)):
        return False
    if (field := traits.reasoning_field) is None or field == "content":
        return False
    joined = "\n\n".join(part for part in (reasoning, text) if part.strip())
    message |= dict.fromkeys([*names, field], joined) | {"content": ""}
    return bool(text.strip())


def _tool(tool: dict[str, Any], traits: Traits) -> dict[str, Any]:
    tool = dict(tables.restored_schema(tool))
    function = _function_of(tool)
    if not {"description", "parameters"} <= function.keys() and traits.needs_whole_tools:
        function.setdefault("description", "")
        function.setdefault("parameters", {"type": "object", "properties": {}, "required": []})
    if isinstance(parameters := function.get("parameters"), dict):
        if "properties" not in parameters and traits.needs_properties:
            parameters["properties"] = {}
        properties = parameters.get("properties")
        for one in properties.values() if isinstance(properties, dict) else ():
            lacks_description = isinstance(one, dict) and "description" not in one
            if lacks_description and traits.needs_property_descriptions:
                one["description"] = ""
    return tool


class _Adapter:
    """Adapts the messages of one chat, in order."""

    def __init__(self, traits: Traits, tools: list[Any]) -> None:
        self.dropped: list[str] = []
        self._traits = traits
        self._tools = tools
        self._names_by_id: dict[Any, Any] = {}
        self._unanswered: deque[dict[str, Any]] = deque()

    def message(self, index: int, message: Message) -> Message:
        role = _ROLES.get(str(message.get("role")))
        if role is None or self._is_ready(role, message):
            return message
        message = dict(message)
        if message["role"] == "developer" and not self._traits.knows_developer:
            message["role"] = "system"
        if "content" not in message and isinstance(message.get("refusal"), str):
            message["content"] = message["refusal"]
        had_content = "content" in message
        message["content"] = self._content(index, role, message)
        if is_reply(message):
            self._reasoning(message)
            self._calls(index, message, keep_json_text=had_content)
        elif role == "tool":
            self._result(message)
        return message

    def _is_ready(self, role: str, message: Message) -> bool:
        """The quick test for the usual message: a string in a role that needs nothing else."""
        return (
            len(message) == 2
            and type(message.get("content")) is str
            and message["role"] in ("system", "user", "assistant")
            and self._traits.content_forms(role).string
            and not (role == "assistant" and self._traits.needs_reasoning)
        )

    def _content(self, index: int, role: str, message: Message) -> Any:
        content, forms = message.get("content", ""), self._traits.content_forms(role)
        if isinstance(content, str):
            return [_text_part(content)] if forms.parts and not forms.string else content
        if not isinstance(content, list | tuple) or not all(map(_is_part, content)):
            return content  # Data of the caller's own, such as a tool's result.
        if not any(forms) or (role == "tool" and not all(isinstance(p, dict) for p in content)):
            return content
        parts = [self._part(role, part) for part in content]
        thoughts = [part for part in parts if part["type"] == "thinking"]
        if thoughts and not (forms.parts and self._traits.writes_part(role, "thinking")):
            thought = "".join(str(part.get("thinking", "")) for part in thoughts)
            message.setdefault("reasoning_content", message.setdefault("thinking", thought))
            parts = [part for part in parts if part["type"] != "thinking"]
        others = [part["type"] for part in parts if part["type"] != "text"]
        for kind in others:
            if not (forms.parts and self._traits.writes_part(role, kind)):
                self.dropped.append(f"the {kind!r} part of messages[{index}]")
        if forms.parts == 2 or (forms.parts and (others or len(parts) == 1)):
            return parts
        text = "".join(str(part.get("text", "")) for part in parts if part["type"] == "text")
        return text if forms.string else [_text_part(text)]

    def _part(self, role: str, part: str | dict[str, Any]) -> dict[str, Any]:
        if isinstance(part, str):
            return _text_part(part)
        part = _present(part)
        kind = part["type"]
        if kind in _TEXT_TYPES:
            return part | _text_part(part.get("text", part.get("refusal", "")))
        # OpenAI says `image_url` and `input_audio` where transformers says `image` and `audio`.
        medium = kind.removeprefix("input_").removesuffix("_url")
        if medium != kind and medium in MEDIA and not self._traits.writes_part(role, kind):
            return part | {"type": medium}
        return dict(part)

    def _reasoning(self, message: Message) -> None:
        reasoning = reasoning_of(message)
        if reasoning is None:
            if self._traits.needs_reasoning:
                message["reasoning_content"] = ""
        elif (field := self._traits.reasoning_field) == "content":
            content = message["content"]
            parts = [_text_part(content)] if isinstance(content, str) else content
            if reasoning and isinstance(parts, list):
                message["content"] = [{"type": "thinking", "thinking": reasoning}, *parts]
                for name in REASONING_FIELDS:
                    message.pop(name, None)
        elif field:
            message.setdefault(field, reasoning)

    def _calls(self, index: int, message: Message, *, keep_json_text: bool) -> None:
        calls = message.pop("tool_calls", None)
        if not calls and isinstance(message.get("function_call"), dict):  # OpenAI's older form.
            calls = [{"type": "function", "function": message.pop("function_call")}]
        if not calls:
            return
        if not isinstance(calls, list | tuple) or not all(isinstance(c, dict) for c in calls):
            raise TokkitError(f"messages[{index}]: tool_calls must be a list of dicts.")
        self._unanswered.clear()
        message["tool_calls"] = [
            self._call(f"messages[{index}].tool_calls[{number}]", _present(call), keep_json_text)
            for number, call in enumerate(calls)
        ]
        if (form := self._traits.call_form) and message["content"] == "":
            message["content"] = form.content

    def _call(self, place: str, call: dict[str, Any], keep_json_text: bool) -> dict[str, Any]:
        traits = self._traits
        if traits.call_form is None:
            _parsed(place, _function_of(call).get("arguments"))
            return call
        if "function" not in call and "name" in call and not traits.takes_bare_calls:
            inner = {key: call.pop(key) for key in ("name", "arguments") if key in call}
            call |= {"type": "function", "function": inner}
        if isinstance(call.get("function"), dict):
            call["function"] = _present(call["function"])
            if "type" not in call and traits.needs_call_type:
                call["type"] = "function"
        function = _function_of(call)
        function["arguments"] = self._arguments(place, function, keep_json_text)
        if "id" in call or traits.needs_call_ids:
            call["id"] = self._id(call["id"]) if "id" in call else _short_id(place)
            self._names_by_id[str(call["id"])] = function.get("name")
        self._unanswered.append(call)
        return call

    def _arguments(self, place: str, function: dict[str, Any], keep_json_text: bool) -> Any:
        given = function.get("arguments")
        arguments = _parsed(place, given)
        if isinstance(given, str):
            # If transformers would render this message correctly, keep its JSON text. A call from
            # an API has no content, and gets the JSON format on which the model was trained.
            if keep_json_text and "{" in given and self._traits.takes_text_arguments:
                return given
        else:
            arguments = tables.restored_value(arguments, self._parameters(function.get("name")))
        if self._traits.call_form and self._traits.call_form.arguments == "text":
            try:
                return json.dumps(arguments, ensure_ascii=False)
            except TypeError:
                raise TokkitError(
                    f"The arguments of {place} hold an object that JSON has no type for. "
                    "Turn it into text first."
                ) from None
        return arguments

    def _parameters(self, name: Any) -> Any:
        """The schema of a tool's arguments, or None."""
        for tool in map(_function_of, self._tools):
            if tool.get("name") == name and isinstance(schema := tool.get("parameters", {}), dict):
                return {"properties": {}} | schema
        return None

    def _result(self, message: Message) -> None:
        if self._traits.call_form is None:
            return
        call = self._unanswered.popleft() if self._unanswered else {}
        name = _function_of(call).get("name")
        if "tool_call_id" in message:
            message["tool_call_id"] = self._id(message["tool_call_id"])
            name = self._names_by_id.get(str(message["tool_call_id"]), name)
        elif "id" in call and self._traits.needs_call_ids:
            message["tool_call_id"] = call["id"]
        if name and "name" not in message and self._traits.needs_result_names:
            message["name"] = name

    def _id(self, id_: Any) -> Any:
        if _SHORT_ID.fullmatch(str(id_)):
            return id_
        return _short_id(id_) if self._traits.needs_short_ids else id_


def _short_id(seed: Any) -> str:
    return hashlib.sha256(ascii(seed).encode()).hexdigest()[:9]


def _parsed(place: str, arguments: Any) -> Any:
    """A call's arguments as a mapping. Clients give "" or nothing for a call that has none."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        value = json.loads(arguments.strip() or "null")
    except (ValueError, RecursionError) as error:
        problem = f"not valid JSON ({error})"
    else:
        if isinstance(value, dict | None):
            return value or {}
        problem = "not a JSON object"
    raise TokkitError(
        f"The arguments of {place} are {problem}: {arguments!r:.80}. Correct them, or pass "
        f"{python_or_cli('adapt_messages=False', '--no-adapt-messages')} to give them to the "
        "template as they are."
    )


def _function_of(call_or_tool: dict[str, Any]) -> dict[str, Any]:
    function = call_or_tool.get("function")
    return function if isinstance(function, dict) else call_or_tool


def _is_part(value: Any) -> bool:
    return isinstance(value, str) or (
        isinstance(value, dict) and isinstance(value.get("type"), str)
    )


def _text_part(text: Any) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if not is_missing(value)}
