"""A chat format bound to a tokenizer: a Jinja template, or a plugin's Python function."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tokkit.chat import adaptation, masks, prefill
from tokkit.chat.markers import Markers
from tokkit.chat.messages import ChatRequest
from tokkit.chat.prompts import Prompt, Sources
from tokkit.chat.templates import traced
from tokkit.chat.templates.sandbox import compile_template
from tokkit.chat.traits import Traits
from tokkit.chat.turns import Turns
from tokkit.engine.engines import Engines
from tokkit.lazy import cached_property

_REMEMBERED_SETTINGS = 16


class ChatFormat(ABC):
    """Writes prompts, and remembers what probes have shown about how it does."""

    source: str | None = None
    """The Jinja source, if it has one."""
    marks_generation = False
    """Whether it says itself which characters the model generates."""

    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._traits: dict[frozenset[str], Traits] = {}
        self._turns: dict[str, Turns] = {}
        # For those two to render with. A cycle would keep the engines until the collector runs.
        self._weak_self: ChatFormat = weakref.proxy(self)

    @cached_property
    def markers(self) -> Markers:
        return Markers(self._engines, self.source or "")

    def traits(self, variables: Mapping[str, Any] | None = None) -> Traits:
        """What the format needs. `variables` count only if it renders nothing without them.

        The result renders probes when it is asked, so keep the format for as long.
        """
        for given in ({}, dict(variables or {})):
            if (names := frozenset(given)) not in self._traits:
                write = partial(ChatFormat.render_untraced, self._weak_self)
                self._traits[names] = Traits(write, given)
            if (traits := self._traits[names]).renders:
                break
        return traits

    def replies(self, prompt: Prompt) -> list[masks.ReplySpan]:
        """Each reply of a prompt that was rendered with `marking`, through its stop token."""
        if self.marks_generation:
            return masks.generated(prompt)
        return masks.inferred(prompt, self.turns(prompt.request))

    def turns(self, request: ChatRequest) -> Turns:
        """The headers and closings that the format writes for such a request."""
        key = repr([request.variables, request.tools is None, not request.tools])
        if (turns := self._turns.get(key)) is None:
            if len(self._turns) >= _REMEMBERED_SETTINGS:
                self._turns = {}
            render = partial(ChatFormat.render, self._weak_self)
            turns = self._turns[key] = Turns(render, self._engines.spec, request)
        return turns

    def render_untraced(self, request: ChatRequest) -> str:
        """The prompt's text alone, also where it cannot be traced."""
        return traced.plain(self.render(request, tracing=False).text)

    def render(
        self, request: ChatRequest, *, tracing: bool = True, marking: bool = False
    ) -> Prompt:
        """The prompt. `marking` flags what the format says that the model generates."""
        left_out: list[str] = []
        if request.adapt:
            request, left_out = adaptation.adapted(request, self.traits(request.variables))
            left_out += self._unwritten(request)
        sources = Sources()
        if request.continued:
            tagged, text = prefill.with_end_tag(request, request.continued, self.source)
            text = prefill.up_to_end_tag(self._write(tagged, sources, tracing, marking), text)
        else:
            text = self._write(request, sources, tracing, marking)
        return Prompt(text, replace(request, adapt=False), sources.table, left_out)

    def _unwritten(self, request: ChatRequest) -> Iterable[str]:
        """What the format will leave out, in words, where the origins cannot show it."""
        return ()

    @abstractmethod
    def _write(self, request: ChatRequest, sources: Sources, tracing: bool, marking: bool) -> str:
        """The text for a request as it is, with origins that `sources` numbers."""


class JinjaFormat(ChatFormat):
    """A chat template."""

    def __init__(self, engines: Engines, special_tokens: Mapping[str, str], source: str) -> None:
        super().__init__(engines)
        self._template = compile_template(source)
        self._special_tokens = special_tokens
        self.source = source
        self.marks_generation = self._template.marks_generation

    def _write(self, request: ChatRequest, sources: Sources, tracing: bool, marking: bool) -> str:
        # Tracing also turns each `Opaque` into text.
        if tracing or (request.adapt and request.has_opaque):
            request = sources.trace(request)
        given = {
            "messages": request.messages,
            "tools": request.tools,
            "documents": request.documents,
            "add_generation_prompt": request.add_generation_prompt,
        }
        return self._template.render(
            {**self._special_tokens, **request.variables, **given},
            input_size=request.size,
            tracing=tracing,
            marking=marking,
        )
