"""Byte-pair encoding, by rank and by score."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count, pairwise
from operator import add

from tokkit.engine.python.merging import Rank, merge, merge_short
from tokkit.engine.python.pieces import Pieces, Token, WordModel
from tokkit.errors import TokkitError
from tokkit.spec import BPE, ScoredBPE

_SHORT_WORD = 32
_SPACES = "▁ Ġ"
"""How vocabularies write a space: as a marker, as itself, and in the byte-level alphabet."""


class Merger(WordModel):
    """What all kinds of BPE share. Unless a kind says otherwise, unknown text is replaced last."""

    _rank: Rank
    _affixed = False

    def __init__(self, model: BPE | ScoredBPE, pieces: Pieces) -> None:
        self._pieces = pieces
        self._ids = pieces.ids
        self._unk_id = model.unk_id
        self._fuse_unk = model.fuse_unk
        self._byte_fallback = model.byte_fallback
        self._whole = pieces.ids if model.ignore_merges else {}

    def ids(self, word: str) -> list[int]:
        """On a short word in which nothing is unknown, all kinds agree, and need no positions."""
        if (id_ := self._whole.get(word)) is not None:
            return [id_]
        if len(word) <= _SHORT_WORD and not self._affixed:
            ids = [self._ids.get(symbol, -1) for symbol in merge_short(word, self._rank)]
            if -1 not in ids:
                return ids
        return super().ids(word)

    def tokens(self, word: str) -> list[Token]:
        if (id_ := self._whole.get(word)) is not None:
            return [(id_, 0, len(word))]
        return self._merge(word)

    def cut(self, word: str) -> list[str]:
        """Parts whose ids, one after another, are the word's. Short parts can be cached."""
        return list(filter(None, self._cuts.split(word))) if self._cuts else [word]

    @cached_property
    def _cuts(self) -> re.Pattern[str] | None:
        """Matches a lone line break, and between a character and a space that no merge can join.

        Both must be pieces, since unknown characters fuse, vanish or merge under other names.
        """
        space = next((space for space in _SPACES if space in self._ids), None)
        if space is None or self._whole or self._affixed:
            return None
        spanning = (product for product in self._products() if space in product[1:])
        joined = {left for text in spanning for left, right in pairwise(text) if right == space}
        safe = "".join(piece for piece in self._ids if len(piece) == 1 and piece not in joined)
        if not safe:
            return None
        lines = r"|(\n)" if self._line_breaks_stand_alone() else ""
        return re.compile(f"(?={space})(?<=[{re.escape(safe)}]){lines}")

    def _line_breaks_stand_alone(self) -> bool:
        """Whether a line break has ids of its own, and merges with nothing."""
        merges = any("\n" in product and product != "\n" for product in self._products())
        return bool(self._character_ids("\n")) and not merges

    def _products(self) -> Iterable[str]:
        """Every string that a merge can make."""
        return self._ids

    def _merge(self, word: str) -> list[Token]:
        ids = self._ids
        tokens: list[Token] = []
        after_unknown = False
        for symbol, start, end in merge(list(word), self._rank):
            if symbol in ids:
                tokens.append((ids[symbol], start, end))
                after_unknown = False
                continue
            for position, character in enumerate(symbol, start):
                if known := self._character_ids(character):
                    tokens += [(id_, position, position + 1) for id_ in known]
                    after_unknown = False
                elif self._unk_id is not None:
                    first = tokens.pop()[1] if after_unknown and self._fuse_unk else position
                    tokens.append((self._unk_id, first, position + 1))
                    after_unknown = True
        return tokens

    def _character_ids(self, character: str) -> Iterable[int]:
        if character in self._ids:
            return (self._ids[character],)
        return self._pieces.byte_ids(character) if self._byte_fallback else ()


class ScoredMerger(Merger):
    """Neighbours that spell a piece merge. The higher its score, the lower their rank."""

    def __init__(self, model: ScoredBPE, pieces: Pieces) -> None:
        super().__init__(model, pieces)
        scores = list(model.scores)
        order = dict(zip(sorted(set(scores), reverse=True), count()))
        ranks = {piece: order[scores[id_]] for piece, id_ in pieces.ids.items()}
        self._rank = lambda pair, default: ranks.get(pair[0] + pair[1], default)


class RankedMerger(Merger):
    """Listed pairs merge, whether or not they are pieces."""

    def __init__(self, model: BPE, pieces: Pieces) -> None:
        super().__init__(model, pieces)
        if model.whole_words and not model.ignore_merges:
            self._whole = {word: self._ids[word] for word in model.whole_words if word in self._ids}
        self._join = _joiner(model.continuing_prefix)
        listed = zip(model.merges, count())
        self._ranks = dict(listed if model.repeated_merge == "last" else reversed([*listed]))
        if hidden := pieces.hidden:
            for left, right in list(self._ranks):
                if left in hidden or right in hidden or self._join(left, right) in hidden:
                    del self._ranks[left, right]
        self._rank = self._ranks.get

    def _products(self) -> Iterable[str]:
        return (left + right for left, right in self._ranks)


class PieceMerger(RankedMerger):
    """Unknown text is replaced first, so that every symbol is a piece, as in `tokenizers`."""

    def __init__(self, model: BPE, pieces: Pieces) -> None:
        super().__init__(model, pieces)
        self._names = model.pieces
        self._prefix, self._suffix = model.continuing_prefix, model.end_suffix
        self._affixed = bool(self._prefix or self._suffix)
        ids = self._ids
        for left, right in self._ranks:
            if not (left in ids and right in ids and self._join(left, right) in ids):
                missing = next(s for s in (left, right, self._join(left, right)) if s not in ids)
                raise TokkitError(
                    f"The merge of {left!r} and {right!r} needs the piece {missing!r}, which the "
                    "vocabulary lacks. Use the merges that were made with this vocabulary."
                )

    def _line_breaks_stand_alone(self) -> bool:
        """Byte pieces would merge under their own names, and overtake unknown tokens."""
        return "\n" in self._ids and super()._line_breaks_stand_alone()

    def _merge(self, word: str) -> list[Token]:
        first = self._first_tokens(word)
        merged = merge([self._names[id_] for id_, _, _ in first], self._rank, self._join)
        return [
            first[start] if end - start == 1 else (self._ids[symbol], *_extent(first[start:end]))
            for symbol, start, end in merged
        ]

    def _first_tokens(self, word: str) -> list[Token]:
        """The tokens before any merge.

        An unknown token waits for the next character that has a piece, in case more can be fused
        with it. Byte pieces do not end that wait, so they overtake it.
        """
        symbols = [word[0], *(self._prefix + character for character in word[1:])]
        symbols[-1] += self._suffix
        tokens: list[Token] = []
        waiting: list[Token] = []
        for position, symbol in enumerate(symbols):
            if (id_ := self._ids.get(symbol)) is not None:
                if waiting:
                    tokens.append(waiting.pop())
                tokens.append((id_, position, position + 1))
            elif self._byte_fallback and (byte_ids := self._pieces.byte_ids(symbol)):
                tokens += [(id_, position, position + 1) for id_ in byte_ids]
            elif self._unk_id is not None:
                start = waiting.pop()[1] if waiting and self._fuse_unk else position
                tokens += waiting
                waiting = [(self._unk_id, start, position + 1)]
        return tokens + waiting


def _extent(tokens: list[Token]) -> tuple[int, int]:
    _, starts, ends = zip(*tokens, strict=True)
    return min(starts), max(ends)


def _joiner(prefix: str) -> Callable[[str, str], str]:
    """`tokenizers` drops as many bytes as the prefix has, without looking at them."""
    size = len(prefix.encode())
    if not size:
        return add
    return lambda left, right: left + right.encode()[size:].decode(errors="replace")
