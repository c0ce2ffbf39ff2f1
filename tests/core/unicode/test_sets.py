"""Ranges of code points, against Python's sets."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tokkit import unicode

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted).map(tuple))


def members(ranges):
    return {code for first, last in ranges for code in range(first, last + 1)}


@given(SPANS, SPANS)
def test_ranges_act_as_sets(a, b):
    either = unicode.union(a, b)
    both = unicode.intersection(unicode.union(a), unicode.union(b))
    neither = unicode.complement(either)
    assert members(either) == members(a) | members(b)
    assert members(both) == members(a) & members(b)
    assert {c for c in range(50) if unicode.contains(neither, c)} == {*range(50)} - members(either)
    for ranges in (either, both, neither):
        assert all(left[1] + 1 < right[0] for left, right in pairwise(ranges))


def test_nothing_is_the_complement_of_everything():
    assert unicode.complement(()) == ((0, 0x10FFFF),)
    assert unicode.complement(((0, 0x10FFFF),)) == ()
