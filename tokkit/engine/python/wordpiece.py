"""WordPiece and WordLevel: the models that give up on a word as a whole."""

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.engine.python.trie import ROOT, Trie
from tokkit.spec import WordLevel, WordPiece


class WordPieceModel(WordModel):
    def __init__(self, model: WordPiece, pieces: Pieces) -> None:
        self._model = model
        self._trie = Trie(pieces.ids.items())
        self._continuing = self._trie.descend(model.continuing_prefix)

    def tokens(self, word: str) -> list[Token]:
        limit = self._model.max_word_length
        if limit is not None and len(word) > limit:
            return _whole(self._model.unk_id, word)
        tokens = []
        start = 0
        while start < len(word):
            matches = self._trie.matches(word, start, self._continuing if start else ROOT)
            if not matches:
                return _whole(self._model.unk_id, word)
            end, id_ = matches[-1]
            tokens.append((id_, start, end))
            start = end
        return tokens


class WordLevelModel(WordModel):
    def __init__(self, model: WordLevel, pieces: Pieces) -> None:
        self._ids = pieces.ids
        self._unk_id = model.unk_id

    def tokens(self, word: str) -> list[Token]:
        return _whole(self._ids.get(word, self._unk_id), word)


def _whole(id_: int | None, word: str) -> list[Token]:
    return [] if id_ is None else [(id_, 0, len(word))]
