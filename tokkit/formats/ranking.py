"""Derives a list of BPE merges from any model, for the formats that store merges."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from tokkit.spec import BPE, Model, piece_scores


def merges_of(model: Model, hidden: Collection[int]) -> list[tuple[str, str]]:
    """Merges that encode as the model does. None is repeated, and each uses only known pieces."""
    ids = {piece: id_ for id_, piece in enumerate(model.pieces) if piece and id_ not in hidden}
    if isinstance(model, BPE):
        if not model.merge_unknown and model.repeated_merge == "last":
            return list(model.merges)
        step = 1 if model.repeated_merge == "first" else -1
        merges = list(dict.fromkeys(list(model.merges)[::step]))[::step]
        if not model.merge_unknown:
            return merges
        return [(a, b) for a, b in merges if a in ids and b in ids and a + b in ids]

    all_scores = piece_scores(model)
    scores = {piece: all_scores[id_] for piece, id_ in ids.items()}
    # Among equal scores the leftmost pair wins, so that a run of spaces grows from its start.
    # Putting longer pieces first has the same effect.
    ordered = sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
    return [pair for piece in ordered if (pair := _last_merge(piece, scores))]


def _last_merge(piece: str, scores: Mapping[str, float]) -> tuple[str, str] | None:
    """The pair that is merged into this piece, or None if merging never produces it.

    If a text yields the piece, no merge crossed its ends. So encoding the piece alone repeats the
    same merges, and the last of them is the answer.
    """
    cuts = [at for at in range(1, len(piece)) if piece[:at] in scores and piece[at:] in scores]
    if len(cuts) < 2:
        return (piece[: cuts[0]], piece[cuts[0] :]) if cuts else None
    symbols = list(piece)
    while len(symbols) > 2:
        best, highest = None, 0.0
        for at, (left, right) in enumerate(pairwise(symbols)):
            score = scores.get(left + right)
            if score is not None and (best is None or score > highest):
                best, highest = at, score
        if best is None:
            return None
        symbols[best : best + 2] = [symbols[best] + symbols[best + 1]]
    return (symbols[0], symbols[1]) if len(symbols[0]) in cuts else None
