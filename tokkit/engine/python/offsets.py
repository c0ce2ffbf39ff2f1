"""Give each id the characters that it stands for."""

from collections.abc import Sequence

from tokkit.engine.interface import Trace
from tokkit.engine.python.alignment import Aligned
from tokkit.engine.python.characters import WHITE_SPACE
from tokkit.engine.python.pieces import BYTE_PIECES, Token, utf8
from tokkit.spec import BPE, Model, Spec, Unigram, WordLevel, WordPiece

_TRIMMED = WHITE_SPACE + "Ġ"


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
    tokens: list[Token] = []
    start = 0
    while len(tokens) < len(ids) and start < len(word):
        index = len(tokens)
        piece = model.pieces[ids[index]]
        text = piece.removeprefix(prefix if start else "")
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


class Recorder:
    """Builds a Trace, word by word. An added token counts as a word."""

    def __init__(self, spec: Spec) -> None:
        self.trace = Trace([], [], [])
        self._model = spec.model
        self._trim = spec.trim_offsets
        self._word_id = 0

    def add_token(self, text: Aligned, id_: int) -> None:
        self._add(id_, *text.span(0, len(text.text)), text.text)
        self._word_id += 1

    def add_word(self, word: Aligned, tokens: list[Token]) -> None:
        model = self._model
        # The unknown token of a Unigram model is trimmed by the text that it stands for.
        spelt_by_text = model.unk_id if isinstance(model, Unigram) else None
        for id_, start, end in tokens:
            spelling = word.text[start:end] if id_ == spelt_by_text else model.pieces[id_]
            self._add(id_, *word.span(start, end), spelling)
        self._word_id += 1

    def _add(self, id_: int, start: int, end: int, spelling: str) -> None:
        if self._trim != "never":
            leading = len(spelling) - len(spelling.lstrip(_TRIMMED))
            trailing = len(spelling) - len(spelling.rstrip(_TRIMMED))
            is_first = start == 0 or not self.trace.ids
            if not (self._trim == "except_prefix" and is_first and leading == 1):
                start = min(start + leading, end)
            if trailing <= end:
                end = max(end - trailing, start)
        self.trace.ids.append(id_)
        self.trace.offsets.append((start, end))
        self.trace.word_ids.append(self._word_id)
