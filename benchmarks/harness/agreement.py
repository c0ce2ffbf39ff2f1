"""How far a tool's ids, or its decoded texts, are from the reference's."""

from collections import Counter

GROSSLY_WRONG = 0.05
"""A peer with more than this share of wrong ids does other work, and is not the one to beat."""


def compare_ids(found, expected, frame):
    """Compare two lists of ids for each text. `frame` is the BOS and EOS that a tool may add."""
    return _compare([_unframed(list(ids), *frame) for ids in found], expected, Counter)


def compare_texts(found, expected):
    """Compare decoded texts. Other spacing makes a text differ, but is never grossly wrong."""
    return _compare(found, expected, lambda text: Counter("".join(text.split())))


def _unframed(ids, opening, closing):
    if ids[: len(opening)] == opening:
        ids = ids[len(opening) :]
    return ids[: -len(closing)] if closing and ids[-len(closing) :] == closing else ids


def _compare(found, expected, tally):
    """The number of `texts`, how many are `differing`, and the share of their items `wrong`."""
    pairs = zip(found, expected, strict=True)
    differing = [(tally(ours), tally(theirs)) for ours, theirs in pairs if ours != theirs]
    wrong = sum(max((ours - theirs).total(), (theirs - ours).total()) for ours, theirs in differing)
    return {
        "texts": len(expected),
        "differing": len(differing),
        "wrong": wrong / max(1, sum(map(len, expected))),
    }
