"""Gives control tokens their roles, such as BOS or end of turn, where the file does not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tokkit import Source, Spec
from tokkit.spec import AddedToken

_FIELDS = ("bos", "eos", "pad", "unk")


class Conventions(NamedTuple):
    """The texts of a family's control tokens. A token that the tokenizer lacks is ignored."""

    roles: Mapping[str, Sequence[str]] = {}
    """For `bos`, `eos`, `pad`, `unk` and the names of `Spec.named_ids`, the texts to try."""
    stops: Collection[str] = ()
    """The tokens that end a turn or a text."""
    template: str | None = None
    """The fallback chat template."""
    template_tokens: Collection[str] = ()
    """The tokens that the template writes. It is used only if the tokenizer has them all."""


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


FAMILY_POLICY = {"add_bos": "the family's default", "add_eos": "the family's default"}
"""The `Spec.origins` of a format that does not say whether to add BOS and EOS."""
