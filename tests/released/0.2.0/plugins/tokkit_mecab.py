"""Japanese BERT. Japanese has no spaces, so MeCab finds the words with a dictionary."""

import re
import shlex
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokkit import Claim, Family, Source, Spec, TokkitError, hookimpl
from tokkit.spec import PythonSplitter, UnicodeForm

TOKKIT_API_VERSION = 1

SETTINGS = {
    "do_lower_case": False,
    "do_word_tokenize": True,
    "do_subword_tokenize": True,
    "subword_tokenizer_type": "wordpiece",
}
"""What this plugin implements of tokenizer_config.json. They are also the defaults."""

# MeCab gives up once a path's cost overflows, so a very long text goes in runs of sentences.
PASSAGE = re.compile(r".{1,30000}(?:\Z|(?<=[。\n]))|.{1,30000}", re.DOTALL)

_per_thread = threading.local()


def tagger() -> Any:
    """This thread's MeCab. Every tokkit program imports every plugin, so it is made late."""
    if not hasattr(_per_thread, "tagger"):
        import fugashi
        import unidic_lite

        folder = Path(unidic_lite.DICDIR)
        options = ["-d", str(folder), "-r", str(folder / "mecabrc")]
        _per_thread.tagger = fugashi.GenericTagger(shlex.join(options))
    return _per_thread.tagger


def words(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    # MeCab would take a NUL for the end of the text.
    for passage in PASSAGE.findall(text.replace("\0", " ")):
        for word in [part for node in tagger()(passage) for part in node.surface.split()]:
            start = text.index(word, end)
            end = start + len(word)
            yield start, end


def claim(source: Source) -> Claim | None:
    if source.format == "vocab.txt" and source.config.get("word_tokenizer_type") == "mecab":
        return Claim(reason="word_tokenizer_type is 'mecab'")
    return None


def build(source: Source) -> Spec:
    other = [key for key, value in SETTINGS.items() if source.config.get(key, value) != value]
    if source.config.get("mecab_kwargs") != {"mecab_dic": "unidic_lite"}:
        other.append("mecab_kwargs")
    if other:
        raise TokkitError(
            f"tokkit-mecab does not implement this model's {' and '.join(other)}, only cased "
            "WordPiece with the dictionary unidic_lite. Use transformers' own tokenizer."
        )
    assert source.spec is not None
    return replace(
        source.spec,
        normalizers=[UnicodeForm(form="NFKC", unicode="15.1")],
        splitters=[PythonSplitter(function=words)],
    )


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="mecab", base="wordpiece", claim=claim, build=build, functions=[words])]
