"""A MkDocs hook that draws the texts of docs/families.md with a real tokenizer of each family."""

import html
import re
import sys
from functools import cache
from pathlib import Path

import tokkit
from tokkit.inspection import display

# The tests download the real files, and keep them in a cache outside the repository.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import assets, references

FILES = {
    "GPT-2": lambda: assets.hub("openai-community/gpt2") / "tokenizer.json",
    "Llama 3": lambda: assets.gguf("llama-bpe"),
    "Qwen2": lambda: assets.gguf("qwen2"),
    "T5": lambda: assets.hub("google-t5/t5-small") / "spiece.model",
    "BERT": lambda: assets.hub("google-bert/bert-base-uncased") / "vocab.txt",
    "Llama 2": references.tokenizer_bin,
}
TEXT_TO_DRAW = re.compile(r"^```text\n([^`]*)\n```\n\n<!-- drawings -->$", re.MULTILINE)


@cache
def tokenizers():
    return {model: tokkit.load(path()) for model, path in FILES.items()}


def on_page_markdown(markdown, **_):
    return TEXT_TO_DRAW.sub(lambda found: f"{found[0]}\n\n{drawings(found[1])}", markdown)


def drawings(text):
    rows = (
        f"<dt><code>{html.escape(tok.family)}</code><br>{model}</dt>"
        f"<dd>{display.fragment(tok.tokenize(text, add_bos=False, add_eos=False))}</dd>"
        for model, tok in tokenizers().items()
    )
    return f'<dl class="drawings">{"".join(rows)}</dl>'
