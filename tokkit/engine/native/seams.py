"""Prove where a text can be cut without changing its ids, for threads to share a long one.

A seam is a pair of characters. It is followed through the pipeline, and each step must treat the
two sides apart, whatever surrounds them, until a splitter or the model puts a boundary there
anyway. The kernel encodes the second side as a continuation: up to the first splitter, nothing is
put in front of it or stripped from its start.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import _tokkit_kernel as kernel

from tokkit import unicode
from tokkit.engine.native.steps import Compiled, stripped_by
from tokkit.engine.steps import pattern_of
from tokkit.lazy import cached_property
from tokkit.spec import AddedToken, Prepend, Replace, Split, Strip

Pair: TypeAlias = tuple[str, str]
Tokens: TypeAlias = Sequence[tuple[AddedToken, str]]

_REMEMBERED = 4096


class Seams:
    """Called with two code points, it says whether they are a seam."""

    def __init__(
        self,
        raw_tokens: Tokens,
        normalizers: Sequence[Compiled],
        normalized_tokens: Tokens,
        splitters: Sequence[Compiled],
        model: kernel.Model,
    ) -> None:
        self._tokens = raw_tokens, normalized_tokens
        self._normalizers, self._splitters, self._model = normalizers, splitters, model
        self._known: dict[tuple[int, int], bool] = {}

    def __call__(self, left: int, right: int) -> bool:
        if (proved := self._known.get((left, right))) is None:
            proved = self._prove((chr(left), chr(right)))
            if len(self._known) < _REMEMBERED:
                self._known[left, right] = proved
        return proved

    @cached_property
    def _edges(self) -> list["_TokenEdges"]:
        return list(map(_TokenEdges, self._tokens))

    def _prove(self, start: Pair) -> bool:
        raw, normalized = self._edges
        pair = start if raw.allow(start) else None
        for step in self._normalizers:
            pair = pair and _rewritten(step, pair)
        if pair is None or not normalized.allow(pair):
            return False
        return _is_split(pair, self._splitters, self._model)


class _TokenEdges:
    def __init__(self, tokens: Tokens) -> None:
        self._pairs = {pair for _, text in tokens for pair in pairwise(text)}
        self._endings = {text[-1:] for _, text in tokens}
        self._strips = any(token.lstrip or token.rstrip for token, _ in tokens)
        self._word_starts = {text[:1] for token, text in tokens if token.single_word}

    def allow(self, pair: Pair) -> bool:
        """No token lies across the pair, ends at it, looks back over it, or swallows its left."""
        left, right = pair
        near = pair in self._pairs or left in self._endings or right in self._word_starts
        return not (near or (self._strips and left.isspace()))


def _is_split(start: Pair, splitters: Sequence[Compiled], model: kernel.Model) -> bool:
    pair: Pair | None = start
    inside_word = False
    for compiled in splitters:
        step = compiled.step
        if pair is None or (inside_word and isinstance(step, Prepend | Strip)):
            return False
        if not isinstance(step, Split):
            pair = _rewritten(compiled, pair)
        elif _is_boundary(step, pair):
            return True
        elif step.behavior in ("isolated", "contiguous") and _cut(step, pair):
            inside_word = True
        else:
            return False
    return pair is not None and model.separates(ord(pair[0]), ord(pair[1]))


def _is_boundary(step: Split, pair: Pair) -> bool:
    if step.behavior in ("isolated", "removed"):
        return _cut(step, pair) == "boundary"
    ranges = pattern_of(step).single_class
    if step.behavior != "merged_with_next" or step.invert or ranges is None:
        return False
    return [unicode.contains(ranges, ord(char)) for char in pair] == [False, True]


def _cut(step: Split | Replace, pair: Pair) -> str | None:
    automaton = pattern_of(step).automaton
    return automaton.cut(*pair) if automaton else None


def _rewritten(compiled: Compiled, pair: Pair) -> Pair | None:
    """The characters that meet after the step, if it treats the two sides apart."""
    (step, native), (left, right) = compiled, pair
    if isinstance(native, kernel.LocalStep):
        left, right = native.image(left), native.image(right)
        return (left[-1], right[0]) if left and right else None
    match step:
        case Prepend():
            # A longer prefix might be present across the seam.
            return None if step.unless_present and len(step.text) > 1 else pair
        case Strip():
            return None if unicode.contains(stripped_by(step), ord(left)) else pair
        case Replace():
            stays = not pattern_of(step).may_match(left) and step.content.startswith(right)
            return pair if stays and _cut(step, pair) else None
        case _:
            return None
