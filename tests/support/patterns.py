"""Split patterns, real and generated, and what the references make of them."""

from functools import lru_cache
from itertools import combinations

import tiktoken
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_MARKS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_WORDS = rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_MARKS}"
_RUNS = "|".join(rf"\s{{{1 << power}}}(?!\S)" for power in range(9, 1, -1))

REAL = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "r50k": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
    "cl100k": rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    "o200k": rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    "llama3": f"{_WORDS}|{_SPACES}",
    "jais2": rf"{_WORDS}|\s*[\r\n]+|{_RUNS}|\s{{1,2}}(?!\S)|\s{{1}}",
    "phrases": rf"{_LEAD}(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{N}}|{_MARKS}|{_SPACES}",
    "lookahead case": rf"{_LEAD}((?=\p{{L}})([^a-z]))*((?=\p{{L}})([^A-Z]))+|{_MARKS}|{_SPACES}",
    "bloom": r" ?[^(\s|[.,!?…。，、।۔،])]+",
    "thousands": r"\d{1,3}(?=(?:\d{3})*\b)",
    "trailing space": r"\s+$",
    "han": r"[\p{Han}]+|[\p{Lu}\p{Ll}&&[^\p{Han}]]+",
    "words": r"\w+|[^\w\s]+",
}

LETTERS = "ab é\n"
"""Generated patterns speak of these characters, so short texts of them reach every branch."""

SHORT_TEXTS = st.lists(st.text(LETTERS, min_size=1, max_size=10), min_size=4, max_size=4)

_CLASSES = st.sampled_from(["a", "b", " ", "é", r"\n", ".", "[ab]", "[^a]", r"\s", r"\S", r"\w"])
_REPEATS = ["*", "+", "?", "{2}", "{1,3}", "{2,}", "*?", "+?", "??", "{1,2}?"]
_CONTEXT = [r"\b", r"\B", "^", r"\A", "(?<=a)", "(?<!b)", "(?<=ab)", "(?>a|ab)"]


@st.composite
def generated(draw, *, regular, depth=2):
    """A pattern that cannot match nothing. A `regular` one uses only what automata can hold."""

    def inner():
        return draw(generated(regular=regular, depth=depth - 1))

    def part():
        match draw(st.integers(0, 6 if depth else 3)):
            case 0:
                return draw(_CLASSES)
            case 1 | 2:
                return draw(_CLASSES) + draw(st.sampled_from([*_REPEATS, "*+", "++", "?+"]))
            case 3:
                return draw(st.sampled_from(["$", r"\z", *([] if regular else _CONTEXT)]))
            case 4:
                return f"(?{draw(st.sampled_from('=!'))}{inner()})"
        return f"(?:{inner()}){draw(st.sampled_from(['', *_REPEATS]))}"

    def option():
        parts = [part() for _ in range(draw(st.integers(0, 2)))]
        parts.insert(draw(st.integers(0, len(parts))), draw(_CLASSES))
        return "".join(parts)

    return "|".join(option() for _ in range(draw(st.integers(1, depth + 1))))


@lru_cache
def _split(pattern, behavior, invert):
    return pre_tokenizers.Split(Regex(pattern), behavior, invert=invert)


def oniguruma_spans(pattern, text):
    """The matches that are not empty, as `tokenizers` finds them."""
    return [span for _, span in _split(pattern, "removed", True).pre_tokenize_str(text)]


def oniguruma_pieces(pattern, text):
    return [piece for piece, _ in _split(pattern, "isolated", False).pre_tokenize_str(text)]


def tiktoken_matches(pattern, texts):
    """Each text's matches as tiktoken finds them: every substring is made a token."""
    tokens = {bytes([byte]) for byte in range(256)}
    for text in texts:
        tokens |= {text[a:b].encode() for a, b in combinations(range(len(text) + 1), 2)}
    ranks = {token: rank for rank, token in enumerate(tokens)}
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return [[encoding.decode([id]) for id in encoding.encode_ordinary(text)] for text in texts]
