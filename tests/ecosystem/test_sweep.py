"""Every class that can be built around a small vocabulary, with and without the patch."""

import json
import warnings
from collections import Counter

import pytest
from transformers import AutoTokenizer

from support import stock_classes
from tokkit import TokkitError, TokkitWarning
from tokkit_adapters.transformers import TokkitTokenizer, patch_auto_tokenizer

TEXTS = ["Hello, world! It doesn't fly.", "  the Kite's  42\nstrings in a café ", "東京 🪁", ""]

ON_TOKKIT = ["patch: on tokkit", "direct: the same"]
STOCK = ["patch: stock", "direct: warns"]
# So that the sweep cannot pass by building nothing, by always warning, or by never using tokkit.
EXPECTED = {
    **{f"{name}Tokenizer": ON_TOKKIT for name in ("Bert", "Gemma", "GPT2", "Llama", "Qwen2", "T5")},
    **{f"{name}Tokenizer": STOCK for name in ("CodeLlama", "LayoutLMv3", "Nllb", "Whisper")},
    "CLIPTokenizer": ["patch: stock", "direct: the same"],
    "Wav2Vec2CTCTokenizer": ["patch: stock", "direct: refused"],
}


def attempt(call):
    """Some classes need more than a text, such as boxes or a table. They must fail alike."""
    try:
        return call()
    except Exception as error:
        return type(error)


def behaviour(tokenizer):
    texts = [
        *TEXTS,
        *(f"a {token} b{token}c" for token in sorted(tokenizer.all_special_tokens)[:3]),
    ]

    def decoded(skip):
        return tokenizer.batch_decode(tokenizer(texts).input_ids, skip_special_tokens=skip)

    return {
        "batch": attempt(lambda: tokenizer(texts, text_target=texts).data),
        "pairs": attempt(lambda: tokenizer(texts, texts[::-1], padding=True).data),
        "decoded": [attempt(lambda skip=skip: decoded(skip)) for skip in (False, True)],
        "names": (tokenizer.special_tokens_map, sorted(tokenizer.all_special_tokens)),
        "size": (len(tokenizer), tokenizer.model_max_length),
    }


def loaded(load, folder):
    """The tokenizer, and whether tokkit warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tokenizer = load(folder)
    return tokenizer, any(each.category is TokkitWarning for each in caught)


def saved_class(folder):
    return json.loads((folder / "tokenizer_config.json").read_bytes())["tokenizer_class"]


def under_patch(folder):
    with patch_auto_tokenizer():
        return AutoTokenizer.from_pretrained(folder)


def check_reloaded(tokenizer, stock, folder):
    tokenizer.save_pretrained(folder / "ours")
    stock.save_pretrained(folder / "stock")
    assert saved_class(folder / "ours") == saved_class(folder / "stock")
    ours, theirs = (AutoTokenizer.from_pretrained(folder / each) for each in ("ours", "stock"))
    assert behaviour(ours) == behaviour(theirs)


def outcomes(folder):
    """What became of the class under the patch, and outside it. Anything else fails."""
    stock = AutoTokenizer.from_pretrained(folder)
    expected = behaviour(stock)

    patched, warned = loaded(under_patch, folder)
    assert isinstance(patched, type(stock))
    if warned:
        yield "patch: follows the file, with a warning"
    else:
        assert behaviour(patched) == expected
        if isinstance(patched, TokkitTokenizer):
            check_reloaded(patched, stock, folder.parent / "patched")
        yield "patch: on tokkit" if isinstance(patched, TokkitTokenizer) else "patch: stock"

    try:
        direct, warned = loaded(TokkitTokenizer.from_pretrained, folder)
    except TokkitError:
        yield "direct: refused"
        return
    if not warned:
        assert isinstance(expected["batch"], dict)
        assert behaviour(direct) == expected
        check_reloaded(direct, stock, folder.parent / "direct")
    yield "direct: warns" if warned else "direct: the same"


@pytest.fixture(scope="module")
def counts():
    found = Counter()
    yield found
    print(*(f"\n{count:4} {outcome}" for outcome, count in sorted(found.items())))


@pytest.mark.parametrize("cls", stock_classes.classes(), ids=lambda cls: cls.__name__)
def test_a_class_gives_the_same_results_or_a_warning(cls, tmp_path, counts):
    folder = stock_classes.saved(cls, tmp_path)
    found = list(outcomes(folder)) if folder else ["not built"]
    counts.update(found)
    assert found == EXPECTED.get(cls.__name__, found)
