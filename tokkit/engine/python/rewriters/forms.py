"""Put text in a Unicode normalization form."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from tokkit import unicode
from tokkit.engine.python.rewriters.rewriter import Origin, Rewriter, Span
from tokkit.spec import UnicodeForm

_COMBINABLE = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
"""No normalization form changes ASCII, or joins it to what comes before."""


class FormRewriter(Rewriter):
    def __init__(self, step: UnicodeForm) -> None:
        self._step = step

    def apply(self, text: str) -> str:
        return unicode.normalize(self._step.form, text, self._step.unicode)

    def images(self, left: str, right: str) -> tuple[str, str] | None:
        return (left, right) if left.isascii() and right in " \n" else None

    def sources(self, text: str) -> Iterator[Origin]:
        position = 0
        for region in _COMBINABLE.finditer(text):
            yield range(position, region.start())
            yield from self._region_sources(region[0], region.start())
            position = region.end()
        yield range(position, len(text))

    def _region_sources(self, text: str, position: int) -> Iterator[Span]:
        """A change of 1 inserts a character, 0 replaces one, and -n replaces n + 1.

        An inserted character stems from the last one replaced. `tokenizers` gives a composed
        character only its first part. Here it takes every part that no inserted one does.
        """
        stream = unicode.normalize_changes(self._step.form, text, self._step.unicode)
        for change, following in pairwise(chain((change for _, change in stream), [0])):
            if change > 0:
                yield max(position - 1, 0), max(position, 1)
                continue
            start, position = position, position + 1 - change
            yield start, position - 1 if change < 0 < following else position
