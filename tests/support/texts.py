"""Texts on which tokenizers tend to differ."""

import json
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st

AWKWARD = json.loads(Path(__file__).with_name("awkward-texts.json").read_text(encoding="utf-8"))
"""Model-written texts, each aimed at one trap."""

FEWER = settings(max_examples=settings().max_examples // 3)
"""For a property that is tested on many tokenizers."""

_FRAGMENTS = st.one_of(
    st.sampled_from([text for text in AWKWARD if len(text) < 50]),
    st.sampled_from([" ", "  ", "\n", "\r\n", "\t", "'s", "'LL", "the", "The", "123", ".", "▁"]),
    st.text(st.characters(max_codepoint=0x7F), max_size=8),
    st.text(st.characters(codec="utf-8"), max_size=4),
)


def texts(*extra):
    """A Hypothesis strategy for valid text, which now and then holds one of the `extra` strings."""
    fragments = st.one_of(_FRAGMENTS, st.sampled_from(extra)) if extra else _FRAGMENTS
    return st.lists(fragments, max_size=10).map("".join)
