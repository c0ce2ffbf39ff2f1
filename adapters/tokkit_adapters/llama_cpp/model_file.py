"""What the model's own GGUF says about its tokenizer, and the keys that overrule it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import tokkit
from tokkit import Source, Tokenizer, TokkitError
from tokkit.spec import ByteLevel

Overrides: TypeAlias = dict[str, bool | int | float | str]

PRE = "tokenizer.ggml.pre"
TEMPLATE = "tokenizer.chat_template"


def read(path: str | os.PathLike[str]) -> Source:
    """The file's plain facts. They can be had even where no family could make sense of them."""
    return tokkit.read_source(Path(path), format="gguf")


def own_tokenizer(path: str, overrides: Overrides) -> Tokenizer:
    """The file's tokenizer, changed by the caller's `kv_overrides` as llama.cpp's would be."""
    if not any(key.startswith("tokenizer.") for key in overrides):
        return tokkit.load(Path(path))
    source = read(path)
    metadata = {**source.metadata, **overrides}
    try:
        return tokkit.load(
            replace(source, model=metadata["tokenizer.ggml.model"], metadata=metadata)
        )
    except TokkitError as error:
        raise TokkitError(f"{path}, with these kv_overrides: {error}") from error


def role_overrides(tokenizer: Tokenizer) -> Overrides:
    """The keys that give llama.cpp this tokenizer's BOS and EOS, which grammars need too."""
    ids = {"bos": tokenizer.bos_id, "eos": tokenizer.eos_id}
    return {f"tokenizer.ggml.{role}_token_id": id_ for role, id_ in ids.items() if id_ is not None}


def accepted_pre(tokenizer: Tokenizer) -> str:
    """A `pre` name that llama.cpp knows, under which it spells pieces as this tokenizer does.

    Grammars go by that spelling. How the name splits text no longer matters.
    """
    stages = (*tokenizer.spec.splitters, *tokenizer.spec.decoders)
    return "default" if any(isinstance(stage, ByteLevel) for stage in stages) else "sarvam-moe"


def templates(metadata: Mapping[str, object]) -> dict[str, str]:
    """The file's chat templates, by name."""
    return {
        key[len(TEMPLATE) + 1 :] or "default": source
        for key, source in metadata.items()
        if (key == TEMPLATE or key.startswith(f"{TEMPLATE}.")) and source
        if isinstance(source, str)
    }


def control_ids(metadata: Mapping[str, object], tokenizer: Tokenizer) -> dict[str, int]:
    """The file's `bos` and `eos`, each only if it is a control token and so may well be right."""
    controls = {token.id for token in tokenizer.spec.added_tokens if token.special}
    ids = {role: metadata.get(f"tokenizer.ggml.{role}_token_id") for role in ("bos", "eos")}
    return {role: id_ for role, id_ in ids.items() if isinstance(id_, int) and id_ in controls}
