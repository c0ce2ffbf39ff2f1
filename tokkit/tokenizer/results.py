"""What `encode_batch` and `tokenize` return."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, overload

from tokkit.engine.interface import Trace
from tokkit.frozen import Frozen
from tokkit.spec import Slot

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Batch(Sequence[list[int]]):
    """The ids of several texts. `batch[i]` is a list, made when it is asked for."""

    def __init__(self, *, ids: "NDArray[np.uint32]", offsets: "NDArray[np.int64]") -> None:
        self.ids = ids
        """All ids end to end."""
        self.offsets = offsets
        """Text `i` has `ids[offsets[i]:offsets[i + 1]]`."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> list[int]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[int]]: ...
    def __getitem__(self, index: int | slice) -> list[int] | list[list[int]]:
        rows = range(len(self))
        if isinstance(index, slice):
            return [self[row] for row in rows[index]]
        row = rows[index]
        return self._between(self.offsets[row], self.offsets[row + 1])

    def __iter__(self) -> Iterator[list[int]]:
        return (self._between(start, end) for start, end in pairwise(self.offsets.tolist()))

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Batch | list) else NotImplemented

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} texts, {len(self.ids)} ids>"

    def _between(self, start: int, end: int) -> list[int]:
        ids: list[int] = self.ids[start:end].tolist()
        return ids


class Tokens(Frozen):
    """A text's tokens and where each came from. All lists have one entry for each token."""

    ids: list[int]
    pieces: list[str]
    """As the vocabulary spells them: `Ġworld`, `▁world`, `##ing`."""
    data: list[bytes]
    """The bytes that each stands for, which may be part of a character."""
    offsets: list[tuple[int, int]]
    """Start and end in the characters of its text. BOS, EOS and separators have `(0, 0)`."""
    word_ids: list[int | None]
    """The number of its word in its text, or None for BOS, EOS and separators."""
    sequence_ids: list[int | None]
    """0 for the text, 1 for its pair, or None for BOS, EOS and separators."""
    type_ids: list[int]

    def __len__(self) -> int:
        return len(self.ids)

    def _repr_html_(self) -> str:
        """A notebook draws the tokens in colour, as `tokkit show` does."""
        from tokkit.inspection.display import fragment

        return fragment(self)


def assemble(
    template: Sequence[Slot],
    traces: Sequence[Trace],
    pieces: Sequence[str],
    data: Sequence[bytes],
) -> Tokens:
    """Fill a template with the traces of its texts. `pieces` and `data` are indexed by id."""
    tokens = Tokens(
        ids=[], pieces=[], data=[], offsets=[], word_ids=[], sequence_ids=[], type_ids=[]
    )
    for slot in template:
        if isinstance(slot.content, int):
            sequence, trace = None, Trace([slot.content], [(0, 0)], [])
            tokens.word_ids.append(None)
        else:
            sequence = "AB".index(slot.content)
            trace = traces[sequence]
        tokens.ids.extend(trace.ids)
        tokens.offsets.extend(trace.offsets)
        tokens.word_ids.extend(trace.word_ids)
        tokens.sequence_ids.extend([sequence] * len(trace.ids))
        tokens.type_ids.extend([slot.type_id] * len(trace.ids))
    tokens.pieces.extend([pieces[id_] for id_ in tokens.ids])
    tokens.data.extend([data[id_] for id_ in tokens.ids])
    return tokens
