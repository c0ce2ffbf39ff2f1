"""A tokenizer's side of chat: its templates, its special tokens and its BOS policy."""

import warnings
from functools import lru_cache, partial

from tokkit.chat import masks
from tokkit.chat.markers import Markers
from tokkit.chat.messages import ChatRequest
from tokkit.chat.templates import traced
from tokkit.chat.templates.sandbox import Template, compile_template
from tokkit.engine.engines import Engines
from tokkit.errors import TokkitError, TokkitWarning
from tokkit.spec import Spec, framing
from tokkit.spec.vocabulary import pieces_by_id

_REMEMBERED_TEMPLATES = 8


class Prompter:
    """Implements the chat methods of one `Tokenizer`."""

    conversation = ChatRequest.of

    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._spec = engines.spec
        self._special_tokens = _special_tokens(engines.spec)
        self._markers = lru_cache(_REMEMBERED_TEMPLATES)(partial(Markers, engines))

    def render(self, request: ChatRequest, choice: str | None) -> str:
        template = self._template(request, choice)
        return traced.plain(request.render(template, self._special_tokens, tracing=False))

    def encode(
        self, request: ChatRequest, choice: str | None, add_bos: bool | None, trust: bool
    ) -> list[int]:
        template = self._template(request, choice)
        prompt = request.render(template, self._special_tokens, tracing=not trust)
        if trust:
            ids = self._engines.fastest.encode(traced.plain(prompt), True, framing.Frame())
        else:
            ids = self._markers(template.source).encode(prompt)
        return [*self._opening(prompt, ids, add_bos), *ids]

    def encode_with_mask(
        self, request: ChatRequest, choice: str | None, add_bos: bool | None, trust: bool
    ) -> tuple[list[int], list[int]]:
        template = self._template(request, choice)
        if not template.marks_generation and not any(map(masks.is_reply, request.messages)):
            raise TokkitError(
                "Cannot make an assistant mask without an assistant's message. Add one."
            )
        render = partial(ChatRequest.render, template=template, special_tokens=self._special_tokens)
        prompt = render(request, tracing=True, marking=True)
        if template.marks_generation:
            marks = masks.generated(prompt)
        else:
            stop_ids = {*self._spec.stop_ids, self._spec.eos_id}
            stops = [token.text for token in self._spec.added_tokens if token.id in stop_ids]
            marks = masks.inferred(request, prompt, render, stops)
        tokens = self._markers(template.source).tokenize(traced.plain(prompt) if trust else prompt)
        ids = list(tokens.ids)
        opening = self._opening(prompt, ids, add_bos)
        return [*opening, *ids], [0] * len(opening) + masks.of_tokens(marks, tokens.offsets)

    def _opening(self, prompt: str, ids: list[int], add_bos: bool | None) -> tuple[int, ...]:
        """The BOS that the model wants, unless the template wrote it, even after white space."""
        opening = framing.frame(self._spec, add_bos, False).opening
        indent = len(prompt) - len(prompt.lstrip())
        # Each space is at most one token, and a prefix space may be one more.
        return () if opening and opening[0] in ids[: indent + 2 if indent else 1] else opening

    def _template(self, request: ChatRequest, choice: str | None) -> Template:
        templates = self._spec.chat_templates
        names = f"The tokenizer's templates are: {', '.join(sorted(templates)) or 'none'}."
        if choice is not None:
            if choice not in templates and "{" not in choice:
                raise TokkitError(
                    f"{choice[:80]!r} is neither Jinja source nor a template's name. {names}"
                )
            return compile_template(templates.get(choice, choice))
        if request.tools is not None and "tool_use" in templates:
            return compile_template(templates["tool_use"])
        if "default" in templates:
            return compile_template(templates["default"])
        if templates:
            raise TokkitError(
                f"This tokenizer has no default chat template. {names} Choose with template=..."
            )
        if self._spec.fallback_chat_template is None:
            raise TokkitError(
                "This tokenizer has no chat template, so it may belong to a base model. Load an "
                "instruction-tuned model's tokenizer, or pass Jinja source to load() as "
                "chat_template=... or to this call as template=..."
            )
        warnings.warn(
            f"The file has no chat template, so the {self._spec.family} family's fallback is used. "
            "Pass the model's own to load() as chat_template=...",
            TokkitWarning,
            stacklevel=4,
        )
        return compile_template(self._spec.fallback_chat_template)


def _special_tokens(spec: Spec) -> dict[str, str]:
    """The template variables that name special tokens, such as `bos_token`."""
    config = dict(spec.metadata.get("tokenizer_config") or {})
    for group in ("extra_special_tokens", "model_specific_special_tokens"):
        if isinstance(config.get(group), dict):
            config |= config[group]
    texts = {
        name: value.get("content") if isinstance(value, dict) else value
        for name, value in config.items()
        if name.endswith("_token")
    }
    ids = {"bos": spec.bos_id, "eos": spec.eos_id, "unk": spec.unk_id, "pad": spec.pad_id}
    ids |= {role: spec.named_ids.get(role) for role in ("sep", "cls", "mask")}
    pieces = pieces_by_id(spec)
    for role, id_ in ids.items():
        if id_ is not None:
            texts[f"{role}_token"] = pieces[id_] or None
    return {name: text for name, text in texts.items() if isinstance(text, str)}
