"""Writes a folder that both tokkit and stock transformers open."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from tokkit import Tokenizer, TokkitWarning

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
    if tokenizer.spec.chat_templates:
        # They have files of their own, and the caller may have changed or removed them since.
        tokenizer = Tokenizer(replace(tokenizer.spec, chat_templates={}), engine=tokenizer.engine)
    data, differences = _export(tokenizer)
    main, beside = folder / f"{prefix}tokenizer.json", folder / f"{prefix}tokkit.json"
    if not differences:
        main.write_bytes(data)
        beside.unlink(missing_ok=True)
        return (str(main),)
    tokenizer.export("tokkit")  # If this fails, leave no file that would give other ids.
    main.write_bytes(data)
    tokenizer.save(beside, format="tokkit", force=True)
    warnings.warn(
        f"{main} cannot say all that this tokenizer does, so the whole of it is in {beside.name}. "
        f"Keep both files: tokkit reads that one. Without tokkit: {' '.join(differences)}",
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
