"""A chat format: a Jinja template, or a plugin's Python function."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from tokkit.chat import adaptation, masks, prefill
from tokkit.chat.messages import ChatRequest
from tokkit.chat.prompts import Prompt, Sources
from tokkit.chat.templates import traced
from tokkit.chat.templates.sandbox import compile_template
from tokkit.chat.traits import Traits
from tokkit.chat.turns import Turns

_REMEMBERED_SETTINGS = 16


class ChatFormat(ABC):
    """Renders prompts, and caches what probes have shown about them.

    Args:
        stops: The texts of the tokens that end generation.
    """

    source: str | None = None
    """The Jinja source, if it has one."""
    marks_generation = False
    """Whether the format marks the characters that the model generates."""

    def __init__(self, stops: frozenset[str]) -> None:
        self._stops = stops
        self._plain_traits = Traits(self.render_untraced, {})
        self._traits: dict[frozenset[str], Traits] = {}
        self._turns: dict[str, Turns] = {}

    def traits(self, variables: Mapping[str, Any] | None = None) -> Traits:
        """What the format needs. Probes get `variables` only if none renders without them."""
        if self._plain_traits.renders or not variables:
            return self._plain_traits
        if (names := frozenset(variables)) not in self._traits:
            self._traits[names] = Traits(self.render_untraced, dict(variables))
        return self._traits[names]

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
            turns = self._turns[key] = Turns(self.render, self._stops, request)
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
        return Prompt(text, request._replace(adapt=False), sources.table, left_out)

    def _unwritten(self, request: ChatRequest) -> Iterable[str]:
        """Describes the parts of the request that the format omits and tracing cannot detect."""
        return ()

    @abstractmethod
    def _write(self, request: ChatRequest, sources: Sources, tracing: bool, marking: bool) -> str:
        """Render the request without adapting it. `sources` numbers the origins of the text."""


class JinjaFormat(ChatFormat):
    """A chat template."""

    def __init__(
        self, stops: frozenset[str], special_tokens: Mapping[str, str], source: str
    ) -> None:
        super().__init__(stops)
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
