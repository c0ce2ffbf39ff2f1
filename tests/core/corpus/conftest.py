import json
import random

import pytest

import tokkit
from support.hf_reference import Reference, dumped, tiny


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A small byte-level tokenizer.json."""
    path = tmp_path_factory.mktemp("model") / "tokenizer.json"
    path.write_bytes(dumped(tiny()))
    return path


@pytest.fixture(scope="session")
def tok(model):
    return tokkit.load(model)


@pytest.fixture(scope="session")
def expected(model):
    """The ids that `tokenizers` gives for some texts."""
    reference = Reference(model)
    return lambda texts: [reference.encode(text) for text in texts]


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """A JSON Lines file of many blocks, and its texts, which are all different."""
    rng = random.Random(0)
    texts = [f"{n} " + "ab é\n12" * rng.randrange(600) for n in range(8000)]
    path = tmp_path_factory.mktemp("large") / "large.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path, texts


@pytest.fixture(scope="session")
def files_in():
    """What a corpus folder holds, but for its lock."""
    return lambda folder: {p.name: p.read_bytes() for p in folder.iterdir() if p.name != ".lock"}
