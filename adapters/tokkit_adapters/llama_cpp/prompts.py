"""The ids that a completion starts from."""

from collections.abc import Sequence

from llama_cpp import LLAMA_TOKEN_NULL, Llama

from tokkit import Tokenizer, TokkitError

_FIM_ROLES = ("fim_prefix", "fim_suffix", "fim_middle")
_SEPARATOR = "☺"
"""A character that is put before a text to take the prefix space, and that merges with nothing."""


def encode(
    llama: Llama, tokenizer: Tokenizer, prompt: str | Sequence[int], suffix: str | None
) -> list[int]:
    """The prompt's ids. With a suffix it is a fill-in-the-middle prompt, in which text stays text.

    A string gets BOS and EOS as the tokenizer decides. A list of ids is left unchanged.
    """
    native = llama._model.token_prefix(), llama._model.token_suffix(), llama._model.token_middle()
    markers = dict(zip(_FIM_ROLES, native, strict=True)) | dict(tokenizer.spec.named_ids)
    missing = [role for role in _FIM_ROLES if markers[role] == LLAMA_TOKEN_NULL]
    if suffix is None or (missing and not suffix):
        if isinstance(prompt, str):
            return tokenizer.encode(prompt, parse_special=True)
        return list(prompt)
    if missing:
        raise TokkitError(
            f"suffix= needs fill-in-the-middle tokens, and this model has no {', '.join(missing)}. "
            "Leave suffix out, or name those ids in the named_ids of the tokenizer's Spec."
        )
    prefix_ids = _bare(tokenizer, prompt) if isinstance(prompt, str) else prompt
    before = [markers["fim_prefix"], *prefix_ids]
    after = [markers["fim_suffix"], *_continuing(tokenizer, suffix)]
    sides = after + before if llama.spm_infill else before + after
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
