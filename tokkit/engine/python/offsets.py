"""Give each id the characters that it stands for."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from tokkit.engine.interface import Trace
from tokkit.engine.python.alignment import Aligned
from tokkit.engine.python.characters import WHITE_SPACE, utf8
from tokkit.engine.python.pieces import BYTE_PIECES, Token
from tokkit.spec import BPE, Model, Spec, Unigram, WordLevel, WordPiece

_TRIMMED = WHITE_SPACE + "Ġ"

_Margins: TypeAlias = tuple[int, int]
"""How many spaces a token's spelling begins and ends with."""


def locate(model: Model, word: str, ids: Sequence[int]) -> list[Token] | None:
    """Lay the ids' pieces along the word, which needs none of the model's tables.

    Gives None where the pieces do not tell: around unknown and dropped characters.
    """
    if not ids or (len(ids) == 1 and isinstance(model, WordPiece | WordLevel)):
        return [(id_, 0, len(word)) for id_ in ids]
    if model.unk_id in ids:
        return None
    prefix = model.continuing_prefix if isinstance(model, BPE | WordPiece) else ""
    suffix = model.end_suffix if isinstance(model, BPE) else ""
    texts = [model.pieces[id_] for id_ in ids]
    if not (prefix or suffix) and "".join(texts) == word:
        ends = list(accumulate(map(len, texts)))
        return list(zip(ids, [0, *ends], ends, strict=False))
    tokens: list[Token] = []
    start = 0
    while len(tokens) < len(ids) and start < len(word):
        index = len(tokens)
        text = texts[index].removeprefix(prefix if start else "")
        text = text.removesuffix(suffix if index == len(ids) - 1 else "")
        if text and word.startswith(text, start):
            tokens.append((ids[index], start, start + len(text)))
            start += len(text)
            continue
        spelling = [BYTE_PIECES[byte] for byte in utf8(word[start])]
        byte_ids = ids[index : index + len(spelling)]
        # Unigram gives each byte the whole unknown run, and affixes are spelt in bytes too.
        if isinstance(model, Unigram) or prefix or suffix:
            return None
        if spelling != [model.pieces[id_] for id_ in byte_ids]:
            return None
        tokens += [(id_, start, start + 1) for id_ in byte_ids]
        start += 1
    return tokens if (len(tokens), start) == (len(ids), len(word)) else None


class Layout(NamedTuple):
    """What a word becomes, wherever in a text it stands. Later steps may cut it into several."""

    tokens: tuple[tuple[int, int, int, int], ...]
    """Each token's id, its start and end in the word, and which of the several it is in."""
    word_count: int
    margins: tuple[_Margins, ...]
    """For each token, if offsets are trimmed."""

    def weight(self) -> int:
        """Roughly its bytes."""
        return 112 + 80 * len(self.tokens) + 64 * len(self.margins)


def lay_out(spec: Spec, words: list[Aligned], tokens_of: Callable[[str], list[Token]]) -> Layout:
    """The Layout of the word that these were made from, and are aligned with."""
    model = spec.model
    placed, margins = [], []
    for number, word in enumerate(words):
        for id_, start, end in tokens_of(word.text):
            placed.append((id_, word.starts[start], word.ends[end - 1], number))
            if spec.trim_offsets != "never":
                # The unknown token of a Unigram model is trimmed by the text that it stands for.
                by_text = id_ == model.unk_id and isinstance(model, Unigram)
                margins.append(_margins(word.text[start:end] if by_text else model.pieces[id_]))
    return Layout(tuple(placed), len(words), tuple(margins))


class Recorder:
    """Builds a Trace, stretch by stretch. An added token counts as a word."""

    def __init__(self, spec: Spec) -> None:
        self._trace = Trace([], [], [])
        self._margins: list[_Margins] = []
        self._trim = spec.trim_offsets
        self._word_id = 0

    def add_token(self, text: Aligned, id_: int) -> None:
        layout = Layout(((id_, 0, len(text.text), 0),), 1, (_margins(text.text),))
        self.add_words(text, [layout], [0])

    def add_words(self, text: Aligned, layouts: list[Layout], starts: Iterable[int]) -> None:
        """Add the words that start at these characters of the text."""
        ids, offsets, word_ids = self._trace
        word_id = self._word_id
        spans = []
        for (tokens, word_count, _), position in zip(layouts, starts, strict=False):
            for id_, start, end, word in tokens:
                ids.append(id_)
                spans.append((position + start, position + end))
                word_ids.append(word_id + word)
            word_id += word_count
        self._word_id = word_id
        offsets += text.spans(spans)
        if self._trim != "never":
            self._margins += [margins for layout in layouts for margins in layout.margins]

    def finish(self) -> Trace:
        offsets = self._trace.offsets
        for index, (leading, trailing) in enumerate(self._margins):
            start, end = offsets[index]
            is_first = start == 0 or index == 0
            if not (self._trim == "except_prefix" and is_first and leading == 1):
                start = min(start + leading, end)
            offsets[index] = start, max(end - trailing, start) if trailing <= end else end
        return self._trace


def _margins(spelling: str) -> _Margins:
    size = len(spelling)
    return size - len(spelling.lstrip(_TRIMMED)), size - len(spelling.rstrip(_TRIMMED))
