"""Cuts a document into chunks that fit a budget of tokens.

A slice of a text can have other ids than it had inside the whole. So no offsets are used: each
candidate is counted on its own, and a search keeps the number of counts small.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse

from tokkit.errors import TokkitError
from tokkit.text import boundaries
from tokkit.tokenizer import Tokenizer
from tokkit.tokenizer.truncation import whole_number

_REST_OF_WORD = re.compile(r"[^\s\u2e80-\u9fff]{0,128}")
_MOST_SAVED = 4
"""Joining two texts at the end of a word saves a few tokens at most."""
_GUESSES = 4
"""Steps of a search that guess from the tokens' length. Later steps bisect, to bound the time."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A part of a document."""

    text: str
    """Exactly `document[start:end]`."""
    start: int
    end: int
    tokens: int
    """How many ids `encode` gives for the chunk alone, with any BOS and EOS."""


def chunk(
    tokenizer: Tokenizer,
    text: str,
    max_tokens: int,
    *,
    overlap: int = 0,
    add_bos: bool | None = None,
    add_eos: bool | None = None,
    parse_special: bool = False,
) -> list[Chunk]:
    """Cut a text into chunks, each of which has at most `max_tokens` ids when encoded alone.

    A chunk ends after the last paragraph that fits. If none does, it ends after a line, or else a
    sentence, a word or a grapheme. Only white space falls between chunks.

    Args:
        overlap: The most tokens that a chunk repeats from the end of the one before.
        add_bos: Passed to `encode`, as are `add_eos` and `parse_special`.
    """
    if not isinstance(text, str):
        raise TypeError(f"chunk takes a str, not {type(text).__name__}")
    max_tokens = whole_number("max_tokens", max_tokens, least=1)
    overlap = whole_number("overlap", overlap, least=0)
    if overlap >= max_tokens:
        raise ValueError(f"overlap is {overlap}, but must be less than max_tokens ({max_tokens})")
    count = partial(tokenizer.count, add_bos=add_bos, add_eos=add_eos, parse_special=parse_special)
    if max_tokens <= count(""):
        raise ValueError(f"max_tokens is {max_tokens}, but even no text takes {count('')} ids")
    return list(_Chunker(text, count, max_tokens, overlap).chunks())


class _Search:
    """Finds the last position that fits a budget. Each count narrows all later searches."""

    def __init__(self, count: Callable[[int], int], budget: int, origin: int, limit: int) -> None:
        self._count, self._budget, self._origin = count, budget, origin
        self.too_far = limit + 1
        """No position from this one on fits."""

    def last_fit(self, positions: list[int], token_length: float) -> tuple[int, int] | None:
        """The last of these sorted positions that fits, and its count of tokens."""
        found, steps = None, 0
        low, high = 0, bisect_left(positions, self.too_far)
        while low < high:
            steps += 1
            index = (low + high) // 2
            if steps <= _GUESSES:
                guess = self._origin + self._budget * token_length
                index = max(bisect_right(positions, guess, low, high) - 1, low)
            position = positions[index]
            if (size := self._count(position)) <= self._budget:
                found, low = (position, size), index + 1
            else:
                self.too_far, high = position, index
            token_length = (position - self._origin) / (size or 1)
        return found


class _Chunker:
    def __init__(self, text: str, count: Callable[..., int], budget: int, overlap: int) -> None:
        self._text, self._count, self._budget, self._overlap = text, count, budget, overlap
        self._patterns = boundaries.end_patterns(text)
        self._token_length = 4.0
        """The characters in a token of the last chunk. It only guides the search."""
        self._end = len(text.rstrip())
        if boundaries.splits_grapheme(text, self._end):
            self._end += 1

    def chunks(self) -> Iterator[Chunk]:
        last: Chunk | None = None
        while (start := boundaries.skip_space(self._text, last.end if last else 0)) < self._end:
            repeated = self._overlap_start(last) if last and self._overlap else None
            found = None if repeated is None else self._best(repeated, start)
            if (last := found or self._best(start, start)) is None:
                raise TokkitError(
                    f"the character at position {start:,} does not fit in {self._budget} tokens, "
                    "counting any BOS and EOS, and cannot be cut. Allow more tokens."
                )
            self._token_length = len(last.text) / (last.tokens or 1)
            yield last

    def _best(self, start: int, new: int) -> Chunk | None:
        """The best chunk from `start` that holds some of the text from `new` on."""
        text, token_length = self._text, self._token_length

        def stripped(end: int) -> str:
            return text[start:end] if end == self._end else text[start:end].rstrip()

        fit_end = fit_size = 0

        def count(end: int) -> int:
            """Exact if it fits. To see that it does not, the text after a known fit may do."""
            nonlocal fit_end, fit_size
            if 0 < fit_end < end:
                more = self._count(text[fit_end:end].strip(), add_bos=False, add_eos=False)
                if fit_size + more > self._budget + _MOST_SAVED:
                    return fit_size + more
            if (size := self._count(stripped(end))) <= self._budget:
                fit_end, fit_size = end, size
            return size

        def splits_grapheme(end: int) -> bool:
            return end != limit and boundaries.splits_grapheme(text, start + len(stripped(end)))

        def best_end() -> tuple[int, int] | None:
            """The window's end if it fits, or else the last fit of the best kind of boundary."""
            for pattern in self._patterns:
                ends = [match.start() for match in pattern.finditer(text, new + 1, search.too_far)]
                if not ends and limit < self._end and pattern is not self._patterns[-1]:
                    continue
                # The window's end is counted only when all the boundaries before it fit.
                ends[bisect_left(ends, limit) :] = [limit]
                found = search.last_fit(ends, token_length)
                if found and splits_grapheme(found[0]):
                    found = search.last_fit(list(filterfalse(splits_grapheme, ends)), token_length)
                if found:
                    return found
            return None

        # Widen a window until it does not fit.
        limit = self._word_end(new + int(self._budget * token_length * 1.5) + 1)
        while True:
            search = _Search(count, self._budget, start, limit)
            if not (found := best_end()):
                return self._by_graphemes(start, new, search.too_far)
            if found[0] < limit or limit == self._end:
                part = stripped(found[0])
                return Chunk(part, start, start + len(part), found[1])
            limit = self._word_end(2 * limit - start)

    def _by_graphemes(self, start: int, new: int, too_far: int) -> Chunk | None:
        text = self._text
        ends = [new + at for at in boundaries.grapheme_ends(text[new:too_far])]
        search = _Search(lambda end: self._count(text[start:end]), self._budget, start, too_far - 1)
        found = search.last_fit(ends, self._token_length)
        return found and Chunk(text[start : found[0]], start, *found)

    def _word_end(self, position: int) -> int:
        """Half a word can have more tokens than the whole word, so a window ends after a word."""
        rest = _REST_OF_WORD.match(self._text, min(position, self._end), self._end)
        return rest.end() if rest else position

    def _overlap_start(self, last: Chunk) -> int | None:
        """Where the longest end of a chunk starts that fits the overlap. It is never all of it."""
        text = last.text

        def count(length: int) -> int:
            return self._count(text[-length:], add_bos=False, add_eos=False)

        reach = int(self._overlap * self._token_length * 1.2) + 32
        while reach < len(text) and count(reach) <= self._overlap:
            reach *= 2
        first = max(len(text) - reach, 1)
        starts = boundaries.word_starts(text, first)
        if not starts and reach < len(text):  # A very long word, or a script with unknown words.
            starts = boundaries.grapheme_ends(text)[:-1]
        lengths = [len(text) - at for at in reversed(starts)]
        found = _Search(count, self._overlap, 0, reach).last_fit(lengths, self._token_length)
        return found and last.end - found[0]
