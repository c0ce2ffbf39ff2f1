"""Unicode's properties and algorithms at pinned versions, whichever one Python itself has.

Tables are read on first use and cached, so callers share the results and must not change them.
"""

from tokkit.unicode.case import case_orbits, lowercase
from tokkit.unicode.clusters import GRAPHEME_VERSION, GraphemeClass, grapheme_classes, graphemes
from tokkit.unicode.decomposition import (
    base_characters,
    combining_classes,
    compositions,
    decompositions,
)
from tokkit.unicode.normalization import normalize, normalize_changes
from tokkit.unicode.properties import ranges, scripts, word_characters
from tokkit.unicode.sets import Ranges, complement, contains, intersection, union
from tokkit.unicode.tables import VERSIONS, loose

__all__ = [
    "GRAPHEME_VERSION",
    "VERSIONS",
    "GraphemeClass",
    "Ranges",
    "base_characters",
    "case_orbits",
    "combining_classes",
    "complement",
    "compositions",
    "contains",
    "decompositions",
    "grapheme_classes",
    "graphemes",
    "intersection",
    "loose",
    "lowercase",
    "normalize",
    "normalize_changes",
    "ranges",
    "scripts",
    "union",
    "word_characters",
]
