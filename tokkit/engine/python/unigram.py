"""Unigram: the best-scoring path through all the pieces that a word holds (Viterbi)."""

from array import array
from typing import TypeAlias

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.spec import Unigram

_UNKNOWN = -1
_UNREACHED = -1
_NO_PIECE = -2
_RESET_THRESHOLD = 100_000.0

_Node: TypeAlias = "tuple[int, dict[str, _Node]]"
"""A node of a prefix tree: the id of the piece that ends there, and its children."""
_LEAF: _Node = (_NO_PIECE, {})


class UnigramModel(WordModel):
    def __init__(self, model: Unigram, pieces: Pieces) -> None:
        self._model = model
        self._pieces = pieces
        self._root = _tree(pieces.ids)
        # An array rounds whatever is stored in it. The unknown score is last, at index -1.
        self._float = "f" if model.precision == "single" else "d"
        self._scores = array(self._float, [*model.scores, model.unk_score])

    def ids(self, word: str) -> list[int]:
        path = self._best_path(word)
        ids = [token[0] for token in path]
        if _UNKNOWN in ids or self._model.unk_id in ids:
            return [token[0] for token in self._resolved(word, path)]
        return ids

    def tokens(self, word: str) -> list[Token]:
        return self._resolved(word, self._best_path(word))

    def _resolved(self, word: str, best: list[Token]) -> list[Token]:
        """The path, with ids for each run of unknown characters."""
        path: list[Token] = []
        for id_, start, end in best:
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
        size, scores, single = len(word), self._scores, self._float == "f"
        # For each position, the best path that ends there: its sum and its last piece.
        sums = [0.0] * (size + 1)
        last_start = [_UNREACHED] * (size + 1)
        last_id = [_UNKNOWN] * (size + 1)
        rounded = array("f", [0.0])
        frontier = 0
        for start, character in enumerate(word):
            so_far = sums[start]
            if single and abs(so_far) > _RESET_THRESHOLD:
                moved = [sum_ - so_far for sum_ in sums[start : frontier + 1]]
                sums[start : frontier + 1] = array("f", moved)
                so_far = 0.0
            id_, children = self._root.get(character, _LEAF)
            if id_ == _NO_PIECE:
                id_ = _UNKNOWN
            end = start + 1
            while True:
                if id_ != _NO_PIECE:
                    candidate = so_far + scores[id_]
                    if single:
                        rounded[0] = candidate
                        candidate = rounded[0]
                    if candidate > sums[end] or last_start[end] == _UNREACHED:
                        sums[end], last_start[end], last_id[end] = candidate, start, id_
                if end == size or (node := children.get(word[end])) is None:
                    break
                id_, children = node
                end += 1
            if end > frontier:
                frontier = end
        path = []
        end = size
        while end:
            path.append((last_id[end], last_start[end], end))
            end = last_start[end]
        return path[::-1]


def _tree(ids: dict[str, int]) -> dict[str, _Node]:
    """The root's children. Nested tables are quicker to walk than the flat ones of `Trie`."""
    root: dict[str, _Node] = {}
    no_children = _LEAF[1]
    for piece, id_ in ids.items():
        children = root
        for character in piece[:-1]:
            ending, below = children.get(character, _LEAF)
            if below is no_children:
                below = {}
                children[character] = ending, below
            children = below
        children[piece[-1]] = id_, children.get(piece[-1], _LEAF)[1]
    return root
