"""The site's page of drawings shows each text with the real ids of six families."""

import re
import runpy
from pathlib import Path

import pytest
import tokenizers

from support import assets

ROOT = Path(__file__).parents[2]
FAMILIES = ["gpt2-bpe", "llama3", "qwen2", "spm", "wordpiece", "legacy-llama2c-binary"]


@pytest.fixture(scope="module")
def draw():
    return runpy.run_path(str(ROOT / "scripts/family_drawings.py"))["on_page_markdown"]


def test_each_text_of_the_page_is_drawn_in_all_six_families(draw):
    page = (ROOT / "docs/families.md").read_text("utf-8")
    assert re.findall("<dt><code>(.*?)</code>", draw(page)) == FAMILIES * page.count("```text")


def test_a_drawing_has_the_references_ids(draw):
    text = "<b>Kites</b>\n  fly 🪁"
    gpt2 = re.search("<dd>(.*?)</dd>", draw(f"```text\n{text}\n```\n\n<!-- drawings -->"))[1]
    file = assets.hub("openai-community/gpt2") / "tokenizer.json"
    expected = tokenizers.Tokenizer.from_file(str(file)).encode(text).ids
    assert list(map(int, re.findall(r">(\d+)</small>", gpt2))) == expected
