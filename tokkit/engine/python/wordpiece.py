"""WordPiece and WordLevel: the models that give up on a word as a whole."""

from itertools import accumulate

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.engine.python.trie import NO_EDGES, ROOT, Trie
from tokkit.spec import WordLevel, WordPiece


class WordPieceModel(WordModel):
    def __init__(self, model: WordPiece, pieces: Pieces) -> None:
        self._model = model
        trie = Trie(pieces.ids)
        self._edges = trie.edges
        self._continuing = trie.descend(model.continuing_prefix)

    def ids(self, word: str) -> list[int]:
        unk_id = self._model.unk_id
        return self._longest_pieces(word) or ([] if unk_id is None else [unk_id])

    def tokens(self, word: str) -> list[Token]:
        if not (ids := self._longest_pieces(word)):
            return _whole(self._model.unk_id, word)
        first, *others = (len(self._model.pieces[id_]) for id_ in ids)
        prefix = len(self._model.continuing_prefix)
        ends = list(accumulate((length - prefix for length in others), initial=first))
        return list(zip(ids, [0, *ends], ends, strict=False))

    def _longest_pieces(self, word: str) -> list[int]:
        """Their ids, or none if the word is too long or cannot be finished."""
        size, limit, edges = len(word), self._model.max_word_length, self._edges
        if limit is not None and size > limit:
            return []
        ids, end = [], 0
        while (start := end) < size:
            node = self._continuing if start else ROOT
            for position in range(start, size):
                if (node := edges.get(word[position], NO_EDGES).get(node)) is None:
                    break
                if node >= 0:
                    longest, end = node, position + 1
            if end == start:
                return []
            ids.append(longest)
        return ids


class WordLevelModel(WordModel):
    def __init__(self, model: WordLevel, pieces: Pieces) -> None:
        self._ids = pieces.ids
        self._unk_id = model.unk_id

    def tokens(self, word: str) -> list[Token]:
        return _whole(self._ids.get(word, self._unk_id), word)


def _whole(id_: int | None, word: str) -> list[Token]:
    return [] if id_ is None else [(id_, 0, len(word))]
