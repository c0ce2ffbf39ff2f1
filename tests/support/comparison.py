"""Texts for comparing tokkit with a reference, and the comparison itself."""

import random
import sysconfig
from functools import cache
from pathlib import Path

from support.texts import AWKWARD

CHARACTERS = (
    "abelrstvzAILSTZ0123456789  \t\n\n\r\v'.,!-/_<>[]`~$|"
    "éÉǅʰſİµ\u0301\u093e\u200c\u200d\xa0\x85\u2003\u2028\u3000\x01\x1f"
    "٣²Ⅷ…。、！“€▁一龥鿕々あヿㄅ한ก\u1100\ue000\U0002b81f\U0001f600"
)
"""Some of each class that any split pattern tells apart."""

_WORDS = (
    *(
        "'s",
        "'T",
        "'re",
        "'LL",
        "'ſ",
        " the",
        "The",
        "HTTPServer",
        " zzyzx",
        "1234567",
        "12",
        "000",
    ),
    *("٣٣٣٣", "  ", "    ", " " * 9, "\n\n", "\r\n", " \n", "!\n/", "a b", "e\u0301", "[\u200c"),
    *("<\u200c", "<sentinel:7>", "IMGIMGABZ"),
)


def generated(count, *extra, seed=0, parts=12):
    """Seeded texts in which characters of all classes meet, and now and then an `extra` string."""
    chance = random.Random(seed)
    pools = [CHARACTERS, CHARACTERS, _WORDS, *([extra] if extra else [])]
    return [
        "".join(chance.choice(chance.choice(pools)) for _ in range(chance.randint(1, parts)))
        for _ in range(count)
    ]


@cache
def real(size):
    """So many characters of prose and code from Python's standard library, in short texts."""
    library = Path(sysconfig.get_path("stdlib"))
    names = ("pydoc_data/topics.py", "argparse.py", "html/entities.py", "_pydecimal.py")
    sources = [(library / name).read_text(encoding="utf-8")[: size // len(names)] for name in names]
    return [source[at : at + 2000] for source in sources for at in range(0, len(source), 2000)]


def added_texts(tokenizer):
    """The texts of some added tokens of each kind, whole and unfinished."""
    texts = []
    for special in (True, False):
        kind = [token.text for token in tokenizer.spec.added_tokens if token.special == special]
        texts += kind[:6] + kind[-3:]
    return [*texts, *(text[:-1] for text in texts[:2])]


def usual_texts(tokenizer):
    """What each real vocabulary is tried on in the tests."""
    return [*AWKWARD, *generated(100, *added_texts(tokenizer)), *real(16_000)]


def mismatches(tokenizer, reference, texts, *, parse_special=False):
    """The texts whose ids, without BOS and EOS, are not the reference's."""
    return [
        text
        for text in texts
        if tokenizer.encode(text, add_bos=False, add_eos=False, parse_special=parse_special)
        != reference.encode(text, parse_special=parse_special)
    ]
