"""The ids that a completion starts from."""

from collections.abc import Mapping, Sequence

from tokkit import Tokenizer, TokkitError

FIM_ROLES = ("fim_prefix", "fim_suffix", "fim_middle")
_SEPARATOR = "☺"
"""A character that is put before a text to take the prefix space, and that merges with nothing."""


def plain(tokenizer: Tokenizer, prompt: str | Sequence[int]) -> list[int]:
    """A string gets BOS and EOS as the tokenizer decides. A list of ids is left unchanged."""
    return tokenizer.encode(prompt, parse_special=True) if isinstance(prompt, str) else [*prompt]


def infill(
    tokenizer: Tokenizer,
    prefix: str | Sequence[int],
    suffix: str,
    markers: Mapping[str, int],
    *,
    suffix_first: bool,
) -> list[int]:
    """A fill-in-the-middle prompt, in which the text on both sides stays text."""
    if missing := [role for role in FIM_ROLES if role not in markers]:
        if not suffix:
            return plain(tokenizer, prefix)
        raise TokkitError(
            f"suffix= needs fill-in-the-middle tokens, and this model has no {', '.join(missing)}. "
            "Leave suffix out, or name those ids in the named_ids of the tokenizer's Spec."
        )
    prefix_ids = _bare(tokenizer, prefix) if isinstance(prefix, str) else prefix
    before = [markers["fim_prefix"], *prefix_ids]
    after = [markers["fim_suffix"], *_continuing(tokenizer, suffix)]
    sides = after + before if suffix_first else before + after
    return [*tokenizer.encode("", add_eos=False), *sides, markers["fim_middle"]]


def check(ids: Sequence[int], model_size: int) -> None:
    """Refuse a prompt that llama.cpp cannot evaluate."""
    if not ids:
        raise TokkitError(
            "The prompt is empty, and no BOS is added to it, so the model has nothing to continue. "
            "Pass some text, or the id of the token that begins a document."
        )
    for id_ in ids:
        if not 0 <= id_ < model_size:
            raise TokkitError(
                f"The prompt's id {id_} is outside the model's vocabulary, which has {model_size} "
                "ids. Encode the prompt with this model's tokenizer."
            )


def _bare(tokenizer: Tokenizer, text: str) -> list[int]:
    return tokenizer.encode(text, add_bos=False, add_eos=False)


def _continuing(tokenizer: Tokenizer, text: str) -> list[int]:
    """The ids of text from the middle of a document, which must get no prefix space."""
    lead = _bare(tokenizer, _SEPARATOR)
    if lead and tokenizer.token_bytes(lead[0]).startswith(b" "):
        ids = _bare(tokenizer, _SEPARATOR + text)
        if ids[: len(lead)] == lead:
            return ids[len(lead) :]
    return _bare(tokenizer, text)
