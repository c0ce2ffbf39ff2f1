"""The texts by which both engines find added tokens."""

from collections.abc import Callable

from tokkit.spec import AddedToken, Spec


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
