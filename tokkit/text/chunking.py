"""Cuts a document into chunks that fit a budget of tokens.

A slice of a text can have other ids than it had inside the whole. So no offsets are used: each
candidate is counted on its own, and a search keeps the number of counts small.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tokkit.errors import TokkitError
from tokkit.text import boundaries
from tokkit.tokenizer import Tokenizer
from tokkit.tokenizer.truncation import whole_number

_REST_OF_WORD = re.compile(r"[^\s\u2e80-\u9fff]{0,128}")
_GUESSES = 4
"""Steps of a search that interpolate. Later steps bisect, which bounds the worst case."""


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
    """Looks for the longest length that fits. What it has counted narrows each further search."""

    def __init__(self, count: Callable[[int], int], budget: int, too_long: int, size: int) -> None:
        self._count, self._budget = count, budget
        self.too_long, self._its_size = too_long, size

    def longest(self, lengths: list[int]) -> tuple[int, int] | None:
        """The longest of these sorted lengths that fits, and its count of tokens."""
        fits, its_size = 0, 0
        low, high = 0, bisect_left(lengths, self.too_long)
        steps = 0
        while low < high:
            steps += 1
            index = (low + high) // 2
            if steps <= _GUESSES:
                share = (self._budget + 0.5 - its_size) / (self._its_size - its_size)
                guess = fits + share * (self.too_long - fits)
                index = max(bisect_right(lengths, guess, low, high) - 1, low)
            if (size := self._count(lengths[index])) <= self._budget:
                fits, its_size, low = lengths[index], size, index + 1
            else:
                self.too_long, self._its_size, high = lengths[index], size, index
        return (fits, its_size) if fits else None


class _Chunker:
    def __init__(self, text: str, count: Callable[..., int], budget: int, overlap: int) -> None:
        self._text, self._count, self._budget, self._overlap = text, count, budget, overlap
        self._end = len(text.rstrip())
        if self._end and boundaries.splits_grapheme(text, self._end):
            self._end += 1
        self._characters_per_token = 4.0

    def chunks(self) -> Iterator[Chunk]:
        last = None
        while (start := boundaries.skip_space(self._text, last.end if last else 0)) < self._end:
            repeated = self._overlap_start(last) if last and self._overlap else start
            found = self._longest(repeated, start) if repeated < start else None
            if (last := found or self._longest(start, start)) is None:
                raise TokkitError(
                    f"the character at position {start:,} does not fit in {self._budget} tokens, "
                    "counting any BOS and EOS, and cannot be cut. Allow more tokens."
                )
            yield last

    def _longest(self, start: int, new: int) -> Chunk | None:
        """The best chunk from `start` that holds some of the text from `new` on."""
        text, end = self._text, start
        step = self._budget * self._characters_per_token * 1.1
        while True:
            # Half a word can have more tokens than the whole word, so count whole words.
            end = min(end + int(step) + 1, self._end)
            end = next(_REST_OF_WORD.finditer(text, end, self._end)).end()
            size = self._count(text[start:end])
            if size > self._budget:
                break
            if end == self._end:
                return Chunk(text[start:end], start, end, size)
            step = (end - start) * min((self._budget + 1) / (size + 1) * 1.1 - 1, 1) + 1
        self._characters_per_token = (end - start) / size

        # The white space after the window tells what kind of boundary its last word ends at.
        window = text[start : max(boundaries.skip_space(text, end), end + 1)]
        search = _Search(lambda at: self._count(window[:at]), self._budget, end - start, size)
        for ends in (*boundaries.ENDS, boundaries.grapheme_ends):
            lengths = ends(window[: search.too_long + 1])
            lengths = lengths[bisect_right(lengths, new - start) :]
            if ends is not boundaries.grapheme_ends and not window.isascii():
                lengths = [at for at in lengths if not boundaries.splits_grapheme(window, at)]
            if found := search.longest(lengths):
                length, size = found
                return Chunk(window[:length], start, start + length, size)
        return None

    def _overlap_start(self, last: Chunk) -> int:
        """Where the longest end of a chunk starts that fits the overlap. It is never all of it."""
        text = last.text

        def count(length: int) -> int:
            return self._count(text[-length:], add_bos=False, add_eos=False)

        reach = int(self._overlap * len(text) / (last.tokens or 1) * 1.2) + 32
        while (size := count(reach)) <= self._overlap and reach < len(text):
            reach *= 2
        first = max(len(text) - reach, 0)
        starts = [first + at for at in boundaries.word_starts(text[first:]) if at]
        if not text.isascii():
            starts = [at for at in starts if not boundaries.splits_grapheme(text, at)]
        if not starts and first:  # A very long word, or a script whose words are not known.
            starts = [at for at in boundaries.grapheme_ends(text) if first < at < len(text)]
        search = _Search(count, self._overlap, len(text) - first, max(size, self._overlap + 1))
        found = search.longest([len(text) - at for at in reversed(starts)])
        return last.end - found[0] if found else len(self._text)
