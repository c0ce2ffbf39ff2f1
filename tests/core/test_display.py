"""Tokens drawn for terminals and notebooks."""

import codecs
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import tokkit
from support.hf_reference import added_token, dumped, tiny
from tokkit.inspection import display

MARKUP = '"><img src=x onerror=alert(1)>&amp;'
TOKENS = [added_token(259, MARKUP), added_token(260, "漢字かな")]


@pytest.fixture(scope="module")
def tokenizer():
    return tokkit.load(dumped(tiny(added_tokens=TOKENS)))


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.titles = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.titles += [value for name, value in attrs if name == "title"]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b" a\t\r\n", r"␣a\t\r\n"),
        (rb"\n", r"\\n"),
        ("␣\xa0\u200b\u202e\ufe0f\x85".encode(), r"\u2423\u00a0\u200b\u202e\ufe0f\u0085"),
        ("é漢".encode()[:-1], r"é\xe6\xbc"),
        ("\u0301".encode(), "◌\u0301"),
    ],
)
def test_a_label_shows_what_cannot_be_seen(data, expected):
    assert display.label(data) == expected


@given(st.text(st.characters(codec="utf-8")))
def test_a_label_is_one_printable_word_that_gives_back_its_text(text):
    label = display.label(f"a{text}".encode())
    assert label.isprintable()
    assert " " not in label
    spelt = label.replace("␣", " ").encode("ascii", "backslashreplace")
    assert codecs.decode(spelt, "unicode_escape") == f"a{text}"


@pytest.mark.parametrize("width", [8, 20, 33])
def test_rows_fit_the_width_and_ids_stay_under_wide_tokens(tokenizer, width):
    lines = display.terminal_lines(tokenizer.tokenize("漢字かなab" * 9), width)
    rows = [line.plain for line in lines]
    assert max(map(cell_len, rows)) <= width
    assert " ".join(rows[1::3]).split() == ["260", "256"] * 9
    for above, below in zip(rows[0::3], rows[1::3], strict=True):
        assert above.replace("漢字かな", "260     ").replace("ab", "256").split() == below.split()
        if "ab" in above:
            assert cell_len(above[: above.index("ab")]) == below.index("256")


def test_a_notebook_shows_markup_as_text(tokenizer):
    page = Page(tokenizer.tokenize(f"{MARKUP} ab")._repr_html_())
    assert page.tags == {"div", "span", "bdi", "small", "p"}
    assert page.texts == [MARKUP.replace(" ", "␣"), "259", "␣ab", "257", "2 tokens"]
    assert page.titles == [MARKUP, "Ġab"]


def test_a_notebook_says_when_it_shows_a_part_and_a_page_shows_all(tokenizer):
    tokens = tokenizer.tokenize(" ab" * 5001)
    assert Page(tokens._repr_html_()).texts[-1] == "The first 5,000 of 5,001 tokens"
    assert display.page(tokens, "title").count("␣ab") == 5001
