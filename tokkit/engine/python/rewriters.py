"""The steps that rewrite text."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import chain, pairwise, repeat, takewhile
from typing import TypeAlias

from tokkit import unicode
from tokkit.engine import steps
from tokkit.engine.python.characters import WHITE_SPACE, replace_surrogates
from tokkit.engine.python.charsmap import Charsmap, Edit
from tokkit.engine.python.diff import diff
from tokkit.engine.python.pieces import utf8
from tokkit.errors import TokkitError
from tokkit.spec import (
    Precompiled,
    Prepend,
    PythonNormalizer,
    Replace,
    Strip,
    UnicodeForm,
    bytes_to_piece,
)

Span: TypeAlias = tuple[int, int]
Origin: TypeAlias = Span | range
"""The old characters behind one new one, or a run of old ones that each become one new one."""

_REMEMBERED_CHARACTERS = 1 << 15
_ASCII = [chr(code) for code in range(0x80)]
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_COMBINABLE = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
"""No normalization form changes ASCII, or joins it to what comes before."""


class Rewriter(ABC):
    inserts = False
    """Whether a new character may stem from no old one."""

    @abstractmethod
    def apply(self, text: str) -> str:
        """The new text, given one that is not empty."""

    @abstractmethod
    def sources(self, text: str) -> Iterable[Origin]:
        """Where in the old text the characters of the new one stem from, in order."""

    def keeps_places(self, old: str, new: str) -> bool:
        """A shortcut: True only if each new character stems from the old one in its place."""
        return old == new

    def lead(self, text: str, lead: int) -> int:
        """How many new characters `tokenizers` traces to the first `lead` old ones."""
        return _count_before(lead, (start for start, _ in _spans(self.sources(text))))


def rewriter(step: steps.TextStep) -> Rewriter:
    match step:
        case steps.CharMap():
            return _CharMap(step)
        case steps.ByteMap():
            return _ByteMap()
        case UnicodeForm():
            return _UnicodeForm(step)
        case Precompiled():
            return _Precompiled(step)
        case Replace():
            return _Replace(step)
        case Strip():
            return _Strip(step)
        case Prepend():
            return _Prepend(step)
        case PythonNormalizer():
            return _Function(step)


class _CharMap(dict[int, str], Rewriter):
    """A table for `str.translate` that fills itself from the rules."""

    def __init__(self, step: steps.CharMap) -> None:
        self._rules = step.rules
        self._firsts = [rule.first for rule in step.rules]
        is_single = len(step.rules) == 1 and step.rules[0].first == step.rules[0].last
        self._only = chr(step.rules[0].first) if is_single else None
        results = [self[ord(character)] for character in _ASCII]
        single = "".join(old for old, new in zip(_ASCII, results, strict=True) if len(new) == 1)
        self._may_resize = re.compile(f"[^{re.escape(single)}]+" if single else "(?s).+")
        self._ascii = None
        if all(len(new) <= 1 and new.isascii() for new in results):
            table = bytes(ord(new or "\0") for new in results) + bytes(range(0x80, 0x100))
            self._ascii = table, bytes(code for code, new in enumerate(results) if not new)

    def __missing__(self, code: int) -> str:
        result = chr(code)
        index = bisect_right(self._firsts, code) - 1
        if index >= 0 and code <= (rule := self._rules[index]).last:
            result = rule.before + (result if rule.keep else "") + rule.after
        if len(self) < _REMEMBERED_CHARACTERS:
            self[code] = result
        return result

    def apply(self, text: str) -> str:
        if self._only:
            return text.replace(self._only, self[ord(self._only)])
        if self._ascii is None:
            return text.translate(self)
        # Bytes are translated some twenty times faster than characters.
        data = text.encode("utf-8", "surrogatepass").translate(*self._ascii)
        text = data.decode("utf-8", "surrogatepass")
        return text if text.isascii() else _BEYOND_ASCII.sub(self._translated, text)

    def _translated(self, found: re.Match[str]) -> str:
        return found[0].translate(self)

    def sources(self, text: str) -> Iterable[Origin]:
        return _resized(text, self._may_resize, lambda character: self[ord(character)])

    def keeps_places(self, old: str, new: str) -> bool:
        """If the length is the same and no character is deleted, none has grown."""
        if self._only:
            return len(self[ord(self._only)]) == 1 or self._only not in old
        return len(old) == len(new) and all(
            self[ord(character)] for character in set("".join(self._may_resize.findall(old)))
        )


class _ByteMap(Rewriter):
    def apply(self, text: str) -> str:
        return bytes_to_piece(utf8(text))

    def sources(self, text: str) -> Iterable[Origin]:
        return _resized(text, _BEYOND_ASCII, utf8)

    def keeps_places(self, old: str, new: str) -> bool:
        return len(old) == len(new)


class _UnicodeForm(Rewriter):
    def __init__(self, step: UnicodeForm) -> None:
        self._step = step

    def apply(self, text: str) -> str:
        return unicode.normalize(self._step.form, text, self._step.unicode)

    def sources(self, text: str) -> Iterator[Origin]:
        position = 0
        for region in _COMBINABLE.finditer(text):
            yield range(position, region.start())
            yield from self._region_sources(region[0], region.start())
            position = region.end()
        yield range(position, len(text))

    def _region_sources(self, text: str, position: int) -> Iterator[Span]:
        """A change of 1 inserts a character, 0 replaces one, and -n replaces n + 1.

        An inserted character stems from the last one replaced. `tokenizers` gives a composed
        character only its first part. Here it takes every part that no inserted one does.
        """
        stream = unicode.normalize_changes(self._step.form, text, self._step.unicode)
        for change, following in pairwise(chain((change for _, change in stream), [0])):
            if change > 0:
                yield max(position - 1, 0), max(position, 1)
                continue
            start, position = position, position + 1 - change
            yield start, position - 1 if change < 0 < following else position


class _Precompiled(Rewriter):
    def __init__(self, step: Precompiled) -> None:
        self._edits = Charsmap(step).edits

    def apply(self, text: str) -> str:
        return _edited(text, self._edits(text))

    def sources(self, text: str) -> Iterator[Origin]:
        """Old and new characters pair off in order, and the last of each takes up the rest.

        As in `tokenizers`, a character that is added just before a deleted one takes its place.
        """
        position = 0
        added: list[Span] = []
        for start, end, value in self._edits(text):
            yield from [(start, end)] if added and start == position and not value else added
            yield range(position, start)
            firsts = [min(start + index, end - 1) for index in range(len(value))]
            yield from ((first, first + 1) for first in firsts[:-1])
            added = [(firsts[-1], end)] if value else []
            if len(value) <= end - start:
                yield from added
                added = []
            position = end
        yield from added
        yield range(position, len(text))

    def keeps_places(self, old: str, new: str) -> bool:
        return len(old) == len(new) and all(
            end - start == len(value) == 1 for start, end, value in self._edits(old)
        )

    def lead(self, text: str, lead: int) -> int:
        """`tokenizers` overlooks what is deleted at the very start."""
        deleted = 0
        for start, end, value in self._edits(text):
            if value or start > deleted:
                break
            deleted = end
        return super().lead(text, lead + deleted)


class _Replace(Rewriter):
    inserts = True

    def __init__(self, step: Replace) -> None:
        self._find = steps.pattern_of(step).find
        self._content = step.content

    def apply(self, text: str) -> str:
        return _edited(text, ((start, end, self._content) for start, end in self._find(text)))

    def sources(self, text: str) -> Iterator[Origin]:
        """`tokenizers` gives the content only the match's last character.

        Here the content's first character also takes what that leaves out, white space aside.
        """
        position = 0
        for start, end in self._find(text):
            yield range(position, start)
            if self._content:
                last = max(end - 1, 0)
                yield min(end - len(text[start:end].lstrip(WHITE_SPACE)), last), end
                yield from repeat((last, end), len(self._content) - 1)
            position = end
        yield range(position, len(text))

    def keeps_places(self, old: str, new: str) -> bool:
        return False

    def lead(self, text: str, lead: int) -> int:
        return _count_before(lead, (end - 1 for _, end in _spans(self.sources(text))))


class _Strip(Rewriter):
    def __init__(self, step: Strip) -> None:
        characters = WHITE_SPACE if step.characters is None else step.characters
        self._left = characters if step.left else ""
        self._right = characters if step.right else ""

    def apply(self, text: str) -> str:
        return text.lstrip(self._left).rstrip(self._right)

    def sources(self, text: str) -> Iterable[Origin]:
        return [range(len(text) - len(text.lstrip(self._left)), len(text.rstrip(self._right)))]


class _Prepend(Rewriter):
    """Whoever runs it sees to `first_only`."""

    def __init__(self, step: Prepend) -> None:
        self._step = step

    def apply(self, text: str) -> str:
        return self._prefix(text) + text

    def sources(self, text: str) -> Iterable[Origin]:
        return [*repeat((0, 1), len(self._prefix(text))), range(len(text))]

    def _prefix(self, text: str) -> str:
        present = self._step.unless_present and text.startswith(self._step.text)
        return "" if present else self._step.text


class _Function(Rewriter):
    def __init__(self, step: PythonNormalizer) -> None:
        self._function = step.function

    def apply(self, text: str) -> str:
        result: object = self._function(text)
        if not isinstance(result, str):
            raise TokkitError(
                f"The normalizer {self._function!r} returned {type(result).__name__}. "
                "It must return a str."
            )
        return replace_surrogates(result, keep_bytes=True)

    def sources(self, text: str) -> Iterable[Span]:
        return diff(text, self.apply(text))


def _edited(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, value in edits:
        parts += text[position:start], value
        position = end
    return "".join(parts) + text[position:]


def _resized(
    text: str, candidates: re.Pattern[str], result: Callable[[str], Sized]
) -> Iterator[Origin]:
    """The sources where each character is rewritten alone, and only candidates change in length."""
    done = 0
    for run in candidates.finditer(text):
        for position, character in enumerate(run[0], run.start()):
            if (length := len(result(character))) != 1:
                yield range(done, position)
                done = position + 1
                yield from repeat((position, done), length)
    yield range(done, len(text))


def _spans(origins: Iterable[Origin]) -> Iterator[Span]:
    """One span for each new character."""
    for origin in origins:
        if isinstance(origin, range):
            yield from ((position, position + 1) for position in origin)
        else:
            yield origin


def _count_before(limit: int, positions: Iterable[int]) -> int:
    return sum(1 for _ in takewhile(lambda position: position < limit, positions))
