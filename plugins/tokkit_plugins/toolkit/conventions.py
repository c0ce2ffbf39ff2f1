"""Gives control tokens their roles, such as BOS or end of turn, where the file does not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from string import Template
from typing import NamedTuple

from tokkit import Source, Spec
from tokkit.spec import AddedToken

__all__ = ["Conventions", "apply_conventions", "control_tokens", "turn_template"]

_FIELDS = ("bos", "eos", "pad", "unk")
_TEMPLATE = Template("""\
{%- if tools or documents or messages | selectattr('tool_calls') | list -%}
    {{- raise_exception('The fallback template has no tools or documents. '
                        ~ 'Load the tokenizer with the chat_template of the model.') -}}
{%- endif -%}
{{- '$start' -}}
{%- for message in messages -%}
    {%- set text -%}
        {%- if message.content is string -%}
            {{- message.content -}}
        {%- else -%}
            {%- for part in message.content or [] -%}
                {%- if part.text is not string -%}
                    {{- raise_exception('The fallback template takes text parts only.') -}}
                {%- endif -%}
                {{- part.text -}}
            {%- endfor -%}
        {%- endif -%}
    {%- endset -%}
    {{- '$before_role' + message.role + '$after_role' + $text + '$end' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- '${before_role}assistant$after_role' -}}
{%- endif -%}
""")


class Conventions(NamedTuple):
    """The texts of a family's control tokens. A token that the tokenizer lacks is ignored.

    Attributes:
        roles: For `bos`, `eos`, `pad`, `unk` and the names of `Spec.named_ids`, the texts to try.
        stops: The tokens that end a turn or a text.
        template: The fallback chat template.
        template_tokens: The tokens that the template writes. It is used only if the tokenizer has
            them all.
    """

    roles: Mapping[str, Sequence[str]] = {}
    stops: Collection[str] = ()
    template: str | None = None
    template_tokens: Collection[str] = ()


def control_tokens(ids: Mapping[str, int]) -> tuple[AddedToken, ...]:
    """`Spec.added_tokens` for control tokens with these texts and ids."""
    return tuple(AddedToken(id=id_, text=text, special=True) for text, id_ in ids.items())


def apply_conventions(source: Source, spec: Spec, conventions: Conventions) -> Spec:
    """Fill in roles, stop ids and the fallback template. Encoding is not changed."""
    added = {token.text: token.id for token in spec.added_tokens}
    known = {role: getattr(spec, f"{role}_id") for role in _FIELDS} | dict(spec.named_ids)
    ids = {role: id_ for role, id_ in known.items() if id_ is not None}
    for role, texts in conventions.roles.items():
        # A folder's config says with a null that the model has no such token.
        for text in texts if source.config.get(f"{role}_token", True) else ():
            if text in added:
                ids.setdefault(role, added[text])
    stop_ids = spec.stop_ids | {added[text] for text in conventions.stops if text in added}
    origins = dict(spec.origins)
    if stop_ids != spec.stop_ids:
        stop_ids |= {ids["eos"]} if "eos" in ids else set()
        origins["stop_ids"] = "the family's end tokens"
    spec = replace(
        spec,
        bos_id=ids.pop("bos", None),
        eos_id=ids.pop("eos", None),
        pad_id=ids.pop("pad", None),
        unk_id=ids.pop("unk", None),
        named_ids=ids,
        stop_ids=stop_ids,
        origins=origins,
    )
    return with_fallback_template(spec, conventions)


def with_fallback_template(spec: Spec, conventions: Conventions) -> Spec:
    """Add the family's chat template, if the tokenizer has every token that it writes."""
    added = {token.text for token in spec.added_tokens}
    if conventions.template is None or not added.issuperset(conventions.template_tokens):
        return spec
    return replace(spec, fallback_chat_template=conventions.template)


def turn_template(
    *, start: str = "", before_role: str, after_role: str, end: str, trim: bool = False
) -> str:
    """A Jinja chat template for plain turns, without tools.

    It writes `start`, and then for each message `before_role`, the role, `after_role`, the content
    and `end`. With `trim`, white space around the content is removed.
    """
    texts = {"start": start, "before_role": before_role, "after_role": after_role, "end": end}
    literals = {
        name: text.encode("unicode_escape").decode().replace("'", r"\'")
        for name, text in texts.items()
    }
    return _TEMPLATE.substitute(literals, text="(text | trim)" if trim else "text")
