"""The texts by which both engines find added tokens."""

from collections.abc import Callable
from functools import cache

from tokkit.spec import AddedToken, Spec


def token_normalizer(spec: Spec) -> Callable[[str], str]:
    """Runs the Spec's normalizers on a token's text. It is built on first use, and caches."""
    normalizers = list(spec.normalizers)

    @cache
    def normalization() -> Callable[[str], str]:
        from tokkit.engine.python import Normalization

        return Normalization(normalizers)

    return cache(lambda text: normalization()(text)) if normalizers else str


def normalized_forms(
    spec: Spec, normalize: Callable[[str], str] | None = None
) -> list[tuple[AddedToken, str]]:
    """Each added token that is looked for after the normalizers, and the text that is sought."""
    normalize = normalize or token_normalizer(spec)
    return [
        (token, normalize(token.text) if token.normalized_text is None else token.normalized_text)
        for token in spec.added_tokens
        if token.normalized
    ]
