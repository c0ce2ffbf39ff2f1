"""Sorts the shapes that transformers accepts as input into samples of one text or two."""

from collections.abc import Sequence
from typing import Any, TypeAlias

Text: TypeAlias = str | tuple[str, ...]
"""A text, or its words."""
Sample: TypeAlias = tuple[Text, ...]

_SHAPES = (
    "text input must be a str, a list of them, or a list of pairs. With is_split_into_words=True, "
    "a list of words takes the place of each str"
)


def is_batch(text: object, split: bool) -> bool:
    if not isinstance(text, list | tuple):
        return False
    return not split or (len(text) > 0 and isinstance(text[0], list | tuple))


def samples(text: Any, pair: Any, split: bool) -> list[Sample]:
    """A copy of the input, so that offsets can be worked out later whatever becomes of it."""
    if not is_batch(text, split):
        absent = pair is None or (isinstance(pair, Sequence) and not pair)
        return [(_text(text, split),) if absent else (_text(text, split), _text(pair, split))]
    if pair is None:
        if not split and set(map(type, text)) == {str}:
            return list(zip(text))
        return [_sample(item, split) for item in text]
    if not isinstance(pair, list | tuple):
        raise TypeError("for a batch, text_pair must be a list or tuple as long as text.")
    if len(text) != len(pair):
        raise ValueError(
            f"batch length of `text`: {len(text)} does not match batch length of `text_pair`: "
            f"{len(pair)}."
        )
    return [(_text(a, split), _text(b, split)) for a, b in zip(text, pair, strict=True)]


def _sample(item: Any, split: bool) -> Sample:
    if is_batch(item, split) and len(item) == 2:
        return _text(item[0], split), _text(item[1], split)
    return (_text(item, split),)


def _text(text: object, split: bool) -> Text:
    if split and isinstance(text, list | tuple):
        if all(isinstance(word, str) for word in text):
            return tuple(text)
    elif not split and isinstance(text, str):
        return text
    raise ValueError(f"{_SHAPES}. Found {text!r:.60}.")
