"""Writes a folder that both tokkit and stock transformers open."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

import tokkit
from tokkit import Spec, Tokenizer, TokkitWarning

BACKEND = "tokkit"
"""The `backend` in the tokenizer_config.json of a folder that was saved here."""


class _File(msgspec.Struct):
    added_tokens: list[dict[str, Any]]


def as_tokenizers(tokenizer: Tokenizer) -> Any:
    """The nearest `tokenizers.Tokenizer`, for the parts of transformers that inspect one."""
    import tokenizers

    return tokenizers.Tokenizer.from_buffer(_export(tokenizer)[0])


def write_tokenizer(tokenizer: Tokenizer, folder: Path, prefix: str) -> tuple[str, ...]:
    """Write tokenizer.json, and tokkit.json too if the first is not the whole truth."""
    data, differences = _export(tokenizer)
    main, beside = folder / f"{prefix}tokenizer.json", folder / f"{prefix}tokkit.json"
    main.write_bytes(data)
    if not differences and _stages(tokkit.load(data).spec) == _stages(tokenizer.spec):
        beside.unlink(missing_ok=True)
        return (str(main),)
    if tokenizer.spec.chat_templates:
        # They have files of their own, and the caller may have removed them since loading.
        tokenizer = Tokenizer(replace(tokenizer.spec, chat_templates={}), engine=tokenizer.engine)
    # It records which tokenizer.json it goes with, and so must come second.
    tokenizer.save(beside, format="tokkit", force=True)
    warnings.warn(
        f"{main} cannot say exactly what this tokenizer does, so the whole of it is in "
        f"{beside.name}, which tokkit reads. Keep both files. "
        + (" ".join(differences) or "No sample text got other ids from the first."),
        TokkitWarning,
        stacklevel=5,
    )
    return str(main), str(beside)


def complete_config(path: Path, tokenizer_file: Path, settings: Mapping[str, Any]) -> None:
    """Make the tokenizer_config.json that transformers wrote independent of this class."""
    config = json.loads(path.read_text(encoding="utf-8")) | dict(settings)
    tokens = msgspec.json.decode(tokenizer_file.read_bytes(), type=_File).added_tokens
    config["added_tokens_decoder"] = {str(token.pop("id")): token for token in tokens}
    # Both of these spellings work in transformers 4 and 5.
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    path.write_text(json.dumps(config, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _export(tokenizer: Tokenizer) -> tuple[bytes, list[str]]:
    """A tokenizer.json, and where it differs. What the configs hold is no difference."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TokkitWarning)
        data = tokenizer.export("tokenizer.json", lossy=True)
    messages = (str(each.message) for each in caught if each.category is TokkitWarning)
    return data, [message for message in messages if "does not hold" not in message]


def _stages(spec: Spec) -> list[object]:
    """What decides ids and text. An export is only tried on samples, which can miss a change."""
    stages = map(list, (spec.normalizers, spec.splitters, spec.decoders))
    rules = (spec.added_token_order, spec.added_token_spaces, spec.trim_offsets, spec.silent_ids)
    return [*stages, *rules, set(spec.added_tokens), type(spec.model), spec.model.reserved]
