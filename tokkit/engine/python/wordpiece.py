"""WordPiece and WordLevel: the models that give up on a word as a whole."""

from functools import cached_property

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.engine.python.trie import ROOT, Trie
from tokkit.spec import WordLevel, WordPiece

_SHORT_WORD = 32


class WordPieceModel(WordModel):
    def __init__(self, model: WordPiece, pieces: Pieces) -> None:
        self._model = model
        self._ids = pieces.ids

    def ids(self, word: str) -> list[int]:
        """Tries each length in turn: quadratic, yet on a short word quicker than the trie."""
        size, limit = len(word), self._model.max_word_length
        if size > _SHORT_WORD or (limit is not None and size > limit):
            return super().ids(word)
        known, ids = self._ids, []
        rest, prefix = word, ""
        while rest:
            candidate = prefix + rest
            while candidate not in known:
                candidate = candidate[:-1]
                if candidate == prefix:
                    return [] if self._model.unk_id is None else [self._model.unk_id]
            ids.append(known[candidate])
            rest, prefix = rest[len(candidate) - len(prefix) :], self._model.continuing_prefix
        return ids

    def tokens(self, word: str) -> list[Token]:
        limit = self._model.max_word_length
        if limit is not None and len(word) > limit:
            return _whole(self._model.unk_id, word)
        continuing = self._trie.descend(self._model.continuing_prefix)
        tokens = []
        start = 0
        while start < len(word):
            matches = self._trie.matches(word, start, continuing if start else ROOT)
            if not matches:
                return _whole(self._model.unk_id, word)
            end, id_ = matches[-1]
            tokens.append((id_, start, end))
            start = end
        return tokens

    @cached_property
    def _trie(self) -> Trie[int]:
        return Trie(self._ids.items())


class WordLevelModel(WordModel):
    def __init__(self, model: WordLevel, pieces: Pieces) -> None:
        self._ids = pieces.ids
        self._unk_id = model.unk_id

    def tokens(self, word: str) -> list[Token]:
        return _whole(self._ids.get(word, self._unk_id), word)


def _whole(id_: int | None, word: str) -> list[Token]:
    return [] if id_ is None else [(id_, 0, len(word))]
