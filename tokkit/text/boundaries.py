"""The places where a text can be cut: after a paragraph, a line, a sentence, a word, a grapheme."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate

import regex

from tokkit import unicode

_BREAKS = r"\n\r\v\f\x85\u2028\u2029"
_LINE = re.compile(rf"[{_BREAKS}]\s*")
_PARAGRAPH = re.compile(
    rf"""[{_BREAKS}]
    (?: (?<=[\f\u2029])  # A page break or a paragraph separator is enough alone.
      | (?:(?<=\r)\n)?+ [^\S{_BREAKS}]*+ [{_BREAKS}]
    ) \s*""",
    re.VERBOSE,
)
# Chinese and Japanese put no space after their punctuation. A stop after ".x" is that of "e.g.".
_WIDE = r"[\p{East_Asian_Width=Wide}\p{East_Asian_Width=Fullwidth}\p{East_Asian_Width=Halfwidth}]"
_CLOSERS = r"""[\p{Pe}\p{Pf}"']*+"""
_SENTENCE = regex.compile(
    rf"\p{{Sentence_Terminal}}++(?<!\.\p{{L}}\.)(?:(?<={_WIDE}){_CLOSERS}|{_CLOSERS}(?=\s))"
)
_WORD = re.compile(r"(?<=\S)(?=\s)|[，、；：]")
_WORD_START = regex.compile(
    r"(?<=[\s\x1c-\x1f])[^\s\x1c-\x1f]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}]"
)
_NOT_SPACE = re.compile(r"\S|\Z")


def _before(pattern: re.Pattern[str]) -> Callable[[str], list[int]]:
    """A function that finds where the text ends before each match, without its white space."""

    def ends(text: str) -> list[int]:
        found = []
        for match in pattern.finditer(text):
            end = match.start()
            while end and text[end - 1].isspace():
                end -= 1
            found.append(end)
        return found

    return ends


def _after(pattern: "re.Pattern[str] | regex.Pattern[str]") -> Callable[[str], list[int]]:
    return lambda text: [match.end() for match in pattern.finditer(text)]


def grapheme_ends(text: str) -> list[int]:
    """Where each grapheme ends, except those that are white space."""
    clusters = list(unicode.graphemes(text, unicode.GRAPHEME_VERSION))
    ends = accumulate(map(len, clusters))
    return [end for end, cluster in zip(ends, clusters, strict=True) if not cluster.isspace()]


ENDS = (_before(_PARAGRAPH), _before(_LINE), _after(_SENTENCE), _after(_WORD))
"""From the best kind to the worst. Each finds where a text's parts of that kind end."""


def word_starts(text: str) -> list[int]:
    """In a script that has no spaces, each character counts as a word."""
    return [match.start() for match in _WORD_START.finditer(text)]


def skip_space(text: str, position: int) -> int:
    """Where the next grapheme that is not white space starts, or the text's length."""
    found = next(_NOT_SPACE.finditer(text, position)).start()
    # A combining mark makes one grapheme with the space before it.
    return found - 1 if found > position and splits_grapheme(text, found) else found


def splits_grapheme(text: str, position: int) -> bool:
    """Looks at two characters, which is enough beside a space, punctuation or a word's start."""
    return _is_one_grapheme(text[position - 1 : position + 1]) and position < len(text)


@lru_cache(maxsize=4096)
def _is_one_grapheme(text: str) -> bool:
    return next(unicode.graphemes(text, unicode.GRAPHEME_VERSION)) == text
