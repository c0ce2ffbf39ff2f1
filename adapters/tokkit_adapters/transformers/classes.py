"""The model's own tokenizer class in transformers: which it is, and what it adds to its file."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import transformers
from transformers import PreTrainedTokenizer, PreTrainedTokenizerBase, PreTrainedTokenizerFast

from tokkit import Spec

_Class = TypeVar("_Class", bound=type)

VERSION_4 = transformers.__version__.startswith("4.")
GENERIC = "PreTrainedTokenizerFast"
"""The class that runs a tokenizer.json as it is, under the name that versions 4 and 5 both know."""

_GENERIC_NAMES = (GENERIC, "PreTrainedTokenizer", "TokenizersBackend", "PythonBackend")
# A class overrides these only to repeat what its tokenizer.json says, or to write older files.
_HARMLESS_OVERRIDES = frozenset({
    "add_bos_token", "add_eos_token", "build_inputs_with_special_tokens", "can_save_slow_tokenizer",
    "create_token_type_ids_from_sequences", "get_special_tokens_mask", "mask_token",
    "save_vocabulary", "update_post_processor",
})  # fmt: skip
# `__call__` looks for these, though no base class defines them.
_HOOKS = ("_switch_to_input_mode", "_switch_to_target_mode")
# In version 4, byte-level classes override encoding with a check that uses no other names.
_PREFIX_SPACE_CHECK = frozenset({
    "__class__", "__name__", "_batch_encode_plus", "_encode_plus", "add_prefix_space", "get",
    "super", "ValueError",
})  # fmt: skip


def stock_loader() -> Callable[..., Any]:
    """transformers' own `AutoTokenizer.from_pretrained`, also while it is patched."""
    current = transformers.AutoTokenizer.from_pretrained
    return getattr(current, "stock", current)


def stock_class(spec: Spec) -> Any:
    """The class that `AutoTokenizer` would choose for the Spec's folder, or None if it has none."""
    named = spec.metadata.get("tokenizer_config", {}).get("tokenizer_class")
    if not isinstance(model_type := spec.metadata.get("model_type"), str):
        return _by_name(named, spec)
    from transformers.models.auto import tokenization_auto as auto

    usual: Any = auto.TOKENIZER_MAPPING_NAMES.get(model_type)
    usual = usual[-1] or usual[0] if isinstance(usual, tuple) else usual
    if usual == "MistralCommonBackend":  # It is for tekken.json, and only where it is installed.
        usual = GENERIC
    # Version 5 overrules the config for the model types whose configs are often wrong.
    overruled = usual in _GENERIC_NAMES or model_type in getattr(
        auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", ()
    )
    return _by_name(
        usual if usual and (not named or (overruled and not VERSION_4)) else named, spec
    )


def _by_name(name: object, spec: Spec) -> Any:
    if name in _GENERIC_NAMES:
        return PreTrainedTokenizerFast
    if not isinstance(name, str) or not re.fullmatch(r"\w+Tokenizer\w*", name):
        return None
    name = name.removesuffix("Fast")
    if name == "LlamaTokenizer" and spec.is_byte_level and not VERSION_4:
        return PreTrainedTokenizerFast  # `AutoTokenizer` makes this one exception by name.
    for spelling in (f"{name}Fast", name) if VERSION_4 else (name,):
        found = getattr(transformers, spelling, None)
        # A class whose dependencies are missing is a placeholder, and no subclass.
        if isinstance(found, type) and issubclass(found, PreTrainedTokenizerBase):
            return found
    return None


def class_of(tokenizer: Any) -> Any:
    """The model's class of a live tokenizer, be it stock or tokkit's."""
    return vars(tokenizer).get("_stock", type(tokenizer))


def saved_name(stock: Any) -> str:
    """What a config calls the class. One that is written in Python reads no tokenizer.json."""
    if stock in (None, PreTrainedTokenizerFast) or not issubclass(stock, PreTrainedTokenizerFast):
        return GENERIC
    return str(stock.__name__).removesuffix("Fast")


@cache
def custom_methods(stock: type | None) -> tuple[str, ...]:
    """The methods that make a class encode or decode differently from its pipeline.

    A method that it only adds, such as T5's `get_sentinel_tokens`, does not count.
    """
    if stock is None:
        return ()
    if not issubclass(stock, PreTrainedTokenizerFast):
        return ("tokenize",)
    return tuple(
        sorted({name for name, member in _members(stock) if _changes_results(name, member)})
    )


def _members(stock: type) -> Iterator[tuple[str, Any]]:
    shared = {*PreTrainedTokenizerFast.__mro__, PreTrainedTokenizer}
    for each in stock.__mro__:
        if each not in shared:
            yield from vars(each).items()


def _changes_results(name: str, member: Any) -> bool:
    if name in _HARMLESS_OVERRIDES or name == "__init__":
        return False
    if isinstance(member, property):
        return member.fset is not None or hasattr(PreTrainedTokenizerFast, name)
    if not inspect.isfunction(member):
        return False
    names = set(member.__code__.co_names)
    if "add_prefix_space" in names and names <= _PREFIX_SPACE_CHECK:
        return False
    return name in _HOOKS or name in ("__getstate__", *dir(PreTrainedTokenizerFast))


@cache
def combined(ours: type, stock: Any) -> type:
    """A subclass of both, named like `stock`. Just `ours` if it cannot replace `stock`."""
    if stock is None or issubclass(ours, stock) or custom_methods(stock):
        return ours
    return type(stock.__name__, (ours, stock), {"__module__": ours.__module__, "_ours": ours})


def uncombined(cls: _Class) -> _Class:
    """tokkit's own base of a class from `combined`. Only that one can be pickled by name."""
    ours: _Class = vars(cls).get("_ours", cls)
    return ours
