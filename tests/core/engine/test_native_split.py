"""The kernel's block-wise splitter finds the words that the `regex` package finds."""

import random
from itertools import product

import pytest
import regex

import tokkit
from tokkit.engine.native.common_split import COMMON_PATTERNS, common_digits
from tokkit.spec import BPE, ByteLevel, Metaspace, Split
from tokkit.spec.alphabet import ALPHABET

ALL_ASCII = [chr(code) for code in range(128)]
KINDS = ["a", "s", "'", "1", " ", "\t", "\n", "!", "é", "’"]
FRAGMENTS = [*KINDS, "'re", "'LL", "'Ve", "'l", "\r\n", "語", "𐐀", "😀", "\u0301"]
LEFT_TO_THE_AUTOMATON = ["ſ", "\u00a0", "\u0085", "²", "٣"]


@pytest.fixture(params=product(COMMON_PATTERNS, ["perl", "oniguruma"]))
def assert_same_words(request):
    """Each byte is its own id, and each word starts with id 255, which no UTF-8 has."""
    pattern, syntax = request.param
    model = BPE(pieces=[*ALPHABET[:255], "€"], merges=[])
    splitters = [
        Split(pattern=pattern, syntax=syntax),
        ByteLevel(),
        Metaspace(replacement="€", split=False),
    ]
    tok = tokkit.Tokenizer(tokkit.Spec(model=model, splitters=splitters), engine="native")
    words = regex.compile(pattern.replace(r"\s", r"\p{White_Space}")).findall

    def check(texts):
        for text in texts:
            found = bytes(tok.encode(text)).split(b"\xff")[1:]
            assert found == [word.encode() for word in words(text)]

    return check


def test_every_short_text_across_the_edge_of_a_block(assert_same_words):
    texts = ["".join(kinds) for kinds in product(KINDS, repeat=4)]
    assert_same_words(texts)
    assert_same_words("x" * (60 + index % 5) + text + "y" for index, text in enumerate(texts))


def test_every_ascii_character_is_of_its_kind(assert_same_words):
    assert_same_words(f"a{c}a'{c}1{c}{c}!{c}\n{c} {c}'r{c}'{c}e" for c in ALL_ASCII)


@pytest.mark.parametrize("fragments", [FRAGMENTS, FRAGMENTS * 9 + LEFT_TO_THE_AUTOMATON])
def test_runs_that_span_blocks(assert_same_words, fragments):
    draw = random.Random(0)
    repeats = [1] * 12 + [2, 3, 4, 7, 63, 64, 130]
    assert_same_words(
        "".join(part * draw.choice(repeats) for part in draw.choices(fragments, k=25))
        for _ in range(300)
    )


def test_line_ends_may_be_written_out():
    for pattern, digits in COMMON_PATTERNS.items():
        assert common_digits(pattern.replace(r"\r\n", "\r\n")) == digits
        assert common_digits(pattern + "|x") is None
