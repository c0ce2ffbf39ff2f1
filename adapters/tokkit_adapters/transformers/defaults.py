"""The settings that `AutoTokenizer` would find: in the config, its class, or else the Spec."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

import transformers

from tokkit import Spec
from tokkit.spec import WordPiece
from tokkit_adapters.transformers import saving
from tokkit_adapters.transformers.vocabulary import Vocabulary

ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))

_VERSION_4 = transformers.__version__.startswith("4.")
_GENERIC_CLASSES = ("PreTrainedTokenizer", "PreTrainedTokenizerFast", "TokenizersBackend")
# What the Spec holds already, and what described the class or the machine that wrote the config.
_NOT_SETTINGS = frozenset({
    "add_bos_token", "add_eos_token", "added_tokens_decoder", "auto_map", "backend",
    "chat_template", "init_inputs", "is_local", "local_files_only", "name_or_path",
    "tokenizer_class",
})  # fmt: skip


def settings(vocabulary: Vocabulary, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `PreTrainedTokenizerBase`, with the caller's on top."""
    spec = vocabulary.spec
    config = spec.metadata.get("tokenizer_config", {})
    stated = {
        name: _text(value) if name.endswith(("_token", "_tokens")) else value
        for name, value in config.items()
        if name not in _NOT_SETTINGS and not name.endswith("_file")
    }
    if config.get("tokenizer_class") in _GENERIC_CLASSES:
        # Such a class has no defaults, so a config that names some tokens names them all.
        found = {} if stated.keys() & ROLES else _inferred_names(vocabulary)
    elif stock := _stock_class(config.get("tokenizer_class"), spec.metadata.get("model_type")):
        found = _class_defaults(stock, vocabulary)
    else:
        found = _inferred_names(vocabulary) | {"model_input_names": _input_names(spec)}
    return _sorted_tokens(found | stated, overrides)


def chat_template(spec: Spec) -> str | dict[str, str] | None:
    templates = dict(spec.chat_templates)
    return templates["default"] if [*templates] == ["default"] else templates or None


def to_add(host: Any, vocabulary: Vocabulary, overrides: Mapping[str, Any]) -> list[Any]:
    """The host's special tokens that transformers would now make added tokens.

    A piece whose role was only inferred stays a piece, also once saved, so that no id changes.
    """
    config = vocabulary.spec.metadata.get("tokenizer_config", {})
    stated = {} if config.get("backend") == saving.BACKEND else config
    given = {str(token): token for token in (*_tokens(_text(stated)), *_tokens(overrides))}
    return [
        given.get(text, text)
        for text in host.all_special_tokens
        if text not in vocabulary.added and (text in given or vocabulary.id(text) is None)
    ]


def _tokens(keywords: Mapping[str, Any]) -> Iterator[Any]:
    for name, value in keywords.items():
        if name.endswith("_token") and value:
            yield value
        elif name.endswith("_special_tokens") and isinstance(value, Mapping | list | tuple):
            yield from value.values() if isinstance(value, Mapping) else value


def _text(entry: Any) -> Any:
    """A config writes a token as its text or as an object. The Spec has its flags already."""
    if isinstance(entry, list):
        return [_text(each) for each in entry]
    if isinstance(entry, dict):
        return entry.get("content") or {name: _text(each) for name, each in entry.items()}
    return entry


def _stock_class(name: object, model_type: object) -> Any:
    """The class of transformers that the folder names, or that goes with its model, if any."""
    if name is None and isinstance(model_type, str):
        from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

        names: Any = TOKENIZER_MAPPING_NAMES.get(model_type)
        name = names[-1] if isinstance(names, tuple) else names
    if not isinstance(name, str) or not re.fullmatch(r"\w+Tokenizer(Fast)?", name):
        return None
    name = name.removesuffix("Fast") + ("Fast" if _VERSION_4 else "")
    stock = getattr(transformers, name, None)
    # A class whose dependencies are missing is a placeholder, and no subclass.
    is_real = isinstance(stock, type) and issubclass(stock, transformers.PreTrainedTokenizerBase)
    return stock if is_real else None


def _class_defaults(stock: Any, vocabulary: Vocabulary) -> dict[str, Any]:
    parameters = inspect.signature(stock.__init__).parameters
    names = {role: parameters[role].default for role in ROLES if role in parameters}
    known = {
        role: text
        for role, text in names.items()
        if isinstance(text, str) and vocabulary.id(text) is not None
    }
    return (known if names else _inferred_names(vocabulary)) | {
        "padding_side": stock.padding_side,
        "model_input_names": list(stock.model_input_names),
    }


def _inferred_names(vocabulary: Vocabulary) -> dict[str, Any]:
    spec = vocabulary.spec
    ids = {"bos": spec.bos_id, "eos": spec.eos_id, "unk": spec.unk_id, "pad": spec.pad_id}
    ids |= {role: spec.named_ids.get(role) for role in ("sep", "cls", "mask")}
    if isinstance(spec.model, WordPiece) and (ids["bos"], ids["eos"]) == (ids["cls"], ids["sep"]):
        # To tokkit, BERT's [CLS] and [SEP] are its BOS and EOS. To transformers, it has neither.
        del ids["bos"], ids["eos"]
    elif ids["mask"] is not None and spec.add_bos and spec.add_eos:
        ids["cls"] = ids["bos"] if ids["cls"] is None else ids["cls"]
        ids["sep"] = ids["eos"] if ids["sep"] is None else ids["sep"]
    return {f"{role}_token": vocabulary.token(id_) for role, id_ in ids.items() if id_ is not None}


def _input_names(spec: Spec) -> list[str]:
    """Only BERT's kind of model takes token types."""
    typed = isinstance(spec.model, WordPiece) and any(slot.type_id for slot in spec.pair_template)
    return ["input_ids", *(["token_type_ids"] if typed else []), "attention_mask"]


def _sorted_tokens(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge keywords, with the further special tokens where this version of transformers looks.

    `extra_special_tokens` is a dict of named ones in version 4, and in 5 that or a plain list.
    """
    merged: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if name in ("extra_special_tokens", "model_specific_special_tokens"):
                if isinstance(value, Mapping):
                    named |= value
                elif value:
                    merged["additional_special_tokens"] = value
            elif name.endswith("_token") and name not in ROLES and isinstance(value, str):
                named[name] = value
            else:
                merged[name] = value
    if named:
        merged["extra_special_tokens" if _VERSION_4 else "model_specific_special_tokens"] = named
    return merged
