"""Run a plugin's model."""

from types import MappingProxyType
from typing import Any

from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.engine.python.rewriters.function import guess_sources
from tokkit.errors import TokkitError
from tokkit.spec import PythonModel


class FunctionModel(WordModel):
    def __init__(self, model: PythonModel, pieces: Pieces) -> None:
        self._model = model
        self._ids = MappingProxyType(pieces.ids)

    def ids(self, word: str) -> list[int]:
        ids = (self._ids.get(piece, self._model.unk_id) for piece in self._pieces(word))
        return [id_ for id_ in ids if id_ is not None]

    def tokens(self, word: str) -> list[Token]:
        """Pieces may have marks that the word lacks, so the two are aligned by their text."""
        pieces = self._pieces(word)
        sources = list(guess_sources(word, "".join(pieces)))
        tokens, end = [], 0
        for piece in pieces:
            start, end = end, end + len(piece)
            if (id_ := self._ids.get(piece, self._model.unk_id)) is not None:
                tokens.append((id_, sources[start][0], sources[end - 1][1]))
        return tokens

    def _pieces(self, word: str) -> list[str]:
        given = self._model.call(word, self._ids)
        is_list = hasattr(given, "__iter__") and not isinstance(given, str)
        pieces: list[Any] = list(given) if is_list else []
        if not (is_list and all(isinstance(piece, str) and piece for piece in pieces)):
            raise TokkitError(
                f"The model {self._model.function!r} gave {pieces if is_list else given!r:.80} for "
                f"{word!r:.80}. It must give a list of pieces: strings that are not empty."
            )
        return pieces
