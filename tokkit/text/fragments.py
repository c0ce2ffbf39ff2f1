"""Encodes text that does not start a document."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile
from typing import Any
from weakref import WeakKeyDictionary

from tokkit.spec import ByteLevel, Metaspace, Prepend, PythonSplitter, Split, Strip
from tokkit.tokenizer import Tokenizer

_UNPREFIXED: WeakKeyDictionary[Tokenizer, Tokenizer | None] = WeakKeyDictionary()
_FIRST_WORD = re.compile(r"\S*")


def encode_fragment(tokenizer: Tokenizer, text: str) -> list[int]:
    """The ids of text from the middle of a document, for a logit bias or a suffix.

    It gets no BOS, no EOS and no prefix space, and control tokens in it stay text.
    """
    if not isinstance(text, str):
        raise TypeError(f"encode_fragment takes a str, not {type(text).__name__}")
    if tokenizer not in _UNPREFIXED:
        _UNPREFIXED[tokenizer] = _without_prefix(tokenizer)
    if (unprefixed := _UNPREFIXED[tokenizer]) is None:
        return _encode(tokenizer, text)
    if _prefixes_every_word(tokenizer):
        word = _FIRST_WORD.findall(text)[0]
        return _encode(unprefixed, word) + _encode(tokenizer, text[len(word) :])
    # Text that follows an added token is prefixed in the middle of a document too.
    added = {token.id for token in tokenizer.spec.added_tokens if not token.special}
    head, whole = _encode(unprefixed, text), _encode(tokenizer, text)
    added.intersection_update(whole)
    first = next((id_ for id_ in head if id_ in added), None)
    return head if first is None else head[: head.index(first)] + whole[whole.index(first) :]


def _encode(tokenizer: Tokenizer, text: str) -> list[int]:
    return tokenizer.encode(text, add_bos=False, add_eos=False)


def _without_prefix(tokenizer: Tokenizer) -> Tokenizer | None:
    """A tokenizer that leaves the ends of a text alone, or None if this one does already."""
    spec = tokenizer.spec
    normalizers = [stage for stage in _unprefixed(spec.normalizers) if not isinstance(stage, Strip)]
    splitters = list(_unprefixed(spec.splitters))
    if (normalizers, splitters) == (list(spec.normalizers), list(spec.splitters)):
        return None
    changed = replace(spec, normalizers=normalizers, splitters=splitters)
    return Tokenizer(changed, engine=tokenizer.engine, cache_size=0)


def _unprefixed(stages: Iterable[Any]) -> Iterator[Any]:
    for stage in stages:
        if isinstance(stage, Metaspace):
            yield replace(stage, prepend="never")
        elif isinstance(stage, ByteLevel):
            yield replace(stage, add_prefix_space=False)
        elif not isinstance(stage, Prepend):
            yield stage


def _prefixes_every_word(tokenizer: Tokenizer) -> bool:
    """Whether the prefix is added after the text is split into words, as T5's is."""
    splitters = tokenizer.spec.splitters
    later = list(dropwhile(lambda stage: not isinstance(stage, Split | PythonSplitter), splitters))
    return list(_unprefixed(later)) != later
