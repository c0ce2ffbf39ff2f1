"""Unigram: the best-scoring path through all the pieces that a word holds (Viterbi)."""

from array import array

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.engine.python.trie import Trie
from tokkit.spec import Unigram

_UNKNOWN = -1
_UNREACHED = -1
_RESET_THRESHOLD = 100_000.0


class UnigramModel(WordModel):
    def __init__(self, model: Unigram, pieces: Pieces) -> None:
        self._model = model
        self._pieces = pieces
        self._trie = Trie(pieces.ids.items())
        # An array rounds whatever is stored in it. The unknown score is last, at index -1.
        self._float = "f" if model.precision == "single" else "d"
        self._scores = array(self._float, [*model.scores, model.unk_score])

    def tokens(self, word: str) -> list[Token]:
        path: list[Token] = []
        for id_, start, end in self._best_path(word):
            if id_ not in (_UNKNOWN, self._model.unk_id):
                path.append((id_, start, end))
            elif path and path[-1][0] == _UNKNOWN:
                path[-1] = (_UNKNOWN, path[-1][1], end)
            else:
                path.append((_UNKNOWN, start, end))
        tokens = []
        for id_, start, end in path:
            ids = self._unknown_ids(word[start:end]) if id_ == _UNKNOWN else [id_]
            tokens += [(id_, start, end) for id_ in ids]
        return tokens

    def _unknown_ids(self, run: str) -> list[int]:
        if run in self._pieces.ids:  # The unknown token's own text.
            return [self._pieces.ids[run]]
        if self._model.byte_fallback and (byte_ids := self._pieces.byte_ids(run)):
            return list(byte_ids)
        return [] if self._model.unk_id is None else [self._model.unk_id]

    def _best_path(self, word: str) -> list[Token]:
        size, scores, resets = len(word), self._scores, self._float == "f"
        # For each position, the best path that ends there: its sum and its last piece.
        sums = array(self._float, [0.0]) * (size + 1)
        last_start = [_UNREACHED] * (size + 1)
        last_id = [_UNKNOWN] * (size + 1)
        candidate = array(self._float, [0.0])
        frontier = 0
        for start in range(size):
            so_far = sums[start]
            if resets and abs(so_far) > _RESET_THRESHOLD:
                for position in range(start, frontier + 1):
                    sums[position] -= so_far
                so_far = 0.0
            matches = self._trie.matches(word, start)
            if not matches or matches[0][0] != start + 1:
                matches.insert(0, (start + 1, _UNKNOWN))
            for end, id_ in matches:
                candidate[0] = so_far + scores[id_]
                if last_start[end] == _UNREACHED or candidate[0] > sums[end]:
                    sums[end], last_start[end], last_id[end] = candidate[0], start, id_
            frontier = max(frontier, end)
        path = []
        end = size
        while end:
            path.append((last_id[end], last_start[end], end))
            end = last_start[end]
        return path[::-1]
