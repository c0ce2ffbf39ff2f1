"""What both engines need to know about a Spec's vocabulary."""

from collections.abc import Callable

from tokkit.spec import AddedToken, Spec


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


def normalized_forms(spec: Spec) -> list[tuple[AddedToken, str]]:
    """Each added token that is looked for after the normalizers, and the text that is sought."""
    tokens = [token for token in spec.added_tokens if token.normalized]
    normalize: Callable[[str], str] = str
    if spec.normalizers and any(token.normalized_text is None for token in tokens):
        from tokkit.engine.python import Normalization

        normalize = Normalization(spec.normalizers)
    return [
        (token, normalize(token.text) if token.normalized_text is None else token.normalized_text)
        for token in tokens
    ]


def pieces_by_id(spec: Spec) -> list[str]:
    """The piece of every id, added tokens included, with `""` for an unused id."""
    pieces = list(spec.model.pieces)
    pieces += [""] * (vocabulary_size(spec) - len(pieces))
    for token in spec.added_tokens:
        pieces[token.id] = token.text
    return pieces


def vocabulary_size(spec: Spec) -> int:
    return max([len(spec.model.pieces), *(token.id + 1 for token in spec.added_tokens)])
