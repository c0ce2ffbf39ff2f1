"""Facts about a Spec's vocabulary."""

from tokkit.spec import Spec


def hidden_ids(spec: Spec) -> frozenset[int]:
    """The ids that the model must not reach from text.

    A control token of one character stays within reach, since hiding it would lose that
    character. So does the unknown token.
    """
    pieces = spec.model.pieces
    controls = {
        token.id
        for token in spec.added_tokens
        if token.special and token.id < len(pieces) and len(pieces[token.id]) > 1
    }
    return spec.model.reserved | (controls - {spec.model.unk_id})


def pieces_by_id(spec: Spec) -> list[str]:
    """The piece of every id, added tokens included, with `""` for an unused id."""
    pieces = list(spec.model.pieces)
    pieces += [""] * (vocabulary_size(spec) - len(pieces))
    for token in spec.added_tokens:
        pieces[token.id] = token.text
    return pieces


def vocabulary_size(spec: Spec) -> int:
    return max([len(spec.model.pieces), *(token.id + 1 for token in spec.added_tokens)])
