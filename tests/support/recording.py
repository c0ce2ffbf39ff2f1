"""What the references give for real vocabularies, kept in the tests' cache.

`python -m support.recording` records on this machine, so that an emulated platform is compared with
answers that were not computed under emulation.
"""

import hashlib
import json
from functools import cache
from pathlib import Path

from support import assets, references
from support.comparison import generated, real
from support.texts import AWKWARD

TEXTS = [*AWKWARD, *generated(60)]
LONG = 140_000
"""So many characters are enough for the kernel to cut a text and to start a second thread."""


def _texts():
    """The last one is long."""
    mixed = " ".join([*TEXTS, *real(16_000)])
    return [*TEXTS, (mixed * (LONG // len(mixed) + 1))[:LONG]]


def _tokenizers(path):
    from support.hf_reference import Reference

    reference = Reference(path)
    cases = []
    for text in _texts():
        found = reference.tokenize(text, add_special_tokens=False, parse_special=True)
        decoded = reference.decode(found.ids)
        cases.append({"text": text, "ids": found.ids, "offsets": found.offsets, "decoded": decoded})
    return cases


def _sentencepiece(path):
    return _ids(references.SentencePiece(path))


def _tiktoken(_path):
    return _ids(references.tiktoken_encoding("cl100k_base"))


def _ids(reference):
    return [{"text": text, "ids": reference.encode(text)} for text in _texts()]


def _llama_cpp(path):
    """llama.cpp ships the texts and ids of its own tests beside each vocabulary."""
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    return [
        {"text": text, "ids": [*map(int, line.split())]}
        for text, line in zip(texts, lines, strict=True)
    ]


def _json(repository):
    return lambda: assets.hub(repository) / "tokenizer.json"


_VOCABULARIES = {
    "gpt2": (_json("openai-community/gpt2"), _tokenizers),
    "bert": (_json("google-bert/bert-base-uncased"), _tokenizers),
    "t5": (_json("google-t5/t5-small"), _tokenizers),
    "t5-spiece": (references.SENTENCEPIECE_MODELS["t5"], _sentencepiece),
    "mistral": (references.SENTENCEPIECE_MODELS["mistral-v1"], _sentencepiece),
    "cl100k": (lambda: references.rank_file("cl100k_base"), _tiktoken),
    "llama2-gguf": (lambda: assets.gguf("llama-spm"), _llama_cpp),
    "starcoder-gguf": (lambda: assets.gguf("starcoder"), _llama_cpp),
}
NAMES = tuple(_VOCABULARIES)
WITH_OFFSETS = tuple(name for name in NAMES if _VOCABULARIES[name][1] is _tokenizers)


def path(name):
    return _VOCABULARIES[name][0]()


def options(name):
    """The options of `encode` that match how the reference was called."""
    return {"add_bos": False, "add_eos": False, "parse_special": name in WITH_OFFSETS}


@cache
def recorded(name):
    """Dicts with a `text` and its `ids`, and from `tokenizers` also `offsets` and `decoded`."""

    def record(target):
        target.write_text(json.dumps(_VOCABULARIES[name][1](path(name))))

    source = Path(__file__).read_text(encoding="utf-8") + json.dumps(TEXTS)
    version = hashlib.sha256(source.encode()).hexdigest()[:8]
    return json.loads(assets.cached(f"recorded-{name}-{version}.json", record).read_bytes())


if __name__ == "__main__":
    for each in NAMES:
        recorded(each)
    # The engine's own tests read these too, and Python under Wine cannot download them.
    for repository in ("FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        assets.hub(repository)
