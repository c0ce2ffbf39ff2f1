"""A compiled pattern, and the choice of what runs it."""

from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise

from tokkit import limits
from tokkit.patterns.alphabet import Alphabet, alphabet_of
from tokkit.patterns.automaton import Automaton
from tokkit.patterns.backtracking import Backtracker
from tokkit.patterns.bimachine import automaton_of
from tokkit.patterns.classes import Classes, Syntax
from tokkit.patterns.parser import parse
from tokkit.patterns.scanner import refusal
from tokkit.patterns.tree import Chars, can_be_empty
from tokkit.unicode import Ranges


class Pattern:
    """A regular expression whose matches depend on no installed Unicode table."""

    def __init__(self, pattern: str, classes: Classes) -> None:
        self.pattern = pattern
        self._classes = classes
        self._root = parse(pattern, classes)
        self._can_be_empty = can_be_empty(self._root)

    def __reduce__(self) -> tuple[type["Pattern"], tuple[str, Classes]]:
        return Pattern, (self.pattern, self._classes)

    @property
    def single_class(self) -> Ranges | None:
        """The class, if the pattern matches just one character of it, whatever stands around."""
        return self._root.ranges if isinstance(self._root, Chars) else None

    @cached_property
    def automaton(self) -> Automaton | None:
        """`None` if the pattern can match nothing, looks behind, is atomic or is too large."""
        return automaton_of(self._root, self._alphabet)

    def find(self, text: str) -> list[tuple[int, int]]:
        """The spans of all matches. An empty one is skipped where the match before it ends."""
        if not text:
            return []
        try:
            return self._backtracker.find(self._symbols(text), _patience(text))
        except (TimeoutError, MemoryError):
            return self._find_slowly(text)

    def isolate(self, text: str) -> list[str]:
        """The text, cut at both ends of each match. No piece is empty."""
        if self._can_be_empty:
            return _pieces(text, self.find(text))
        symbols = self._symbols(text)
        try:
            pieces = self._backtracker.isolate(symbols, _patience(text))
        except (TimeoutError, MemoryError):
            return _pieces(text, self._find_slowly(text))
        if symbols is text:
            return pieces
        return [text[start:end] for start, end in pairwise(accumulate(map(len, pieces), initial=0))]

    def _find_slowly(self, text: str) -> list[tuple[int, int]]:
        if self.automaton:
            return self.automaton.find(text)
        seconds = limits.MAX_PATTERN_SECONDS * (1 + len(text) / 100_000)
        try:
            return self._backtracker.find(self._symbols(text), seconds)
        except (TimeoutError, MemoryError):
            problem = f"it backtracks too much on this text of {len(text):,} characters"
            raise refusal(self.pattern, problem) from None

    def _symbols(self, text: str) -> str:
        return text if text.isascii() else text.translate(self._alphabet.symbols)

    @cached_property
    def _alphabet(self) -> Alphabet:
        return alphabet_of(self._root)

    @cached_property
    def _backtracker(self) -> Backtracker:
        return Backtracker(self._root, self._alphabet)


@lru_cache(maxsize=64)
def compile(pattern: str, *, unicode: str, syntax: Syntax) -> Pattern:
    """Parse a pattern. Raises `TokkitError` if it is malformed, unsupported or too large."""
    if syntax not in ("perl", "oniguruma"):
        raise refusal(pattern, f"the syntax {syntax!r} is neither 'perl' nor 'oniguruma'")
    return Pattern(pattern, Classes(syntax, unicode))


def escape(text: str) -> str:
    """A pattern that matches just this text, in either syntax, inside a class or outside."""
    return text.translate(_ESCAPES)


_ESCAPES = {ord(char): "\\" + char for char in "\\.^$*+?()[]{}|-&~#"} | {
    code: rf"\x{code:02x}" for code in range(ord(" ") + 1)
}


def _patience(text: str) -> float:
    """Seconds after which backtracking has clearly lost to the automaton."""
    return 0.02 + len(text) * 1e-6


def _pieces(text: str, spans: list[tuple[int, int]]) -> list[str]:
    edges = pairwise(chain((0,), *spans, (len(text),)))
    return [text[start:end] for start, end in edges if start < end]
