"""The benchmark's id check, alone and in a real worker process."""

import json
import sys

import pytest

from harness import agreement, vocabularies
from harness.inputs import Inputs, ladder
from harness.processes import Job
from harness.results import Results
from support import assets

FRAME = ([101], [102])


def test_bos_and_eos_are_optional():
    found = agreement.compare_ids([[101, 7, 8, 102], [7, 8]], [[7, 8], [7, 8]], FRAME)
    assert found == {"texts": 2, "differing": 0, "wrong": 0}


@pytest.mark.parametrize(
    ("ids", "wrong"),
    [([1, 2, 3, 9], 1), ([1, 2], 2), ([1, 2, 3, 4, 4], 1), ([4, 3, 2, 1], 0), ([], 4)],
)
def test_any_change_makes_a_text_differ(ids, wrong):
    found = agreement.compare_ids([ids, [5] * 6], [[1, 2, 3, 4], [5] * 6], FRAME)
    assert found == {"texts": 2, "differing": 1, "wrong": wrong / 10}


def test_a_missing_row_is_an_error():
    with pytest.raises(ValueError, match="longer"):
        agreement.compare_ids([[1]], [[1], [2]], FRAME)


def test_other_spacing_differs_without_being_wrong():
    assert agreement.compare_texts(["a , b"], ["a, b"]) == {"texts": 1, "differing": 1, "wrong": 0}


def test_the_sizes_share_no_text_and_stop_where_it_ends():
    assert ladder(b"abcdefghij", {1: 2, 3: 2, 5: 1}) == {1: ["a", "b"], 3: ["cde", "fgh"]}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    vocabulary = vocabularies.file("bert", "json")
    monkeypatch.setattr(vocabularies, "file", lambda *_: vocabulary)
    monkeypatch.setattr(assets, "CACHE", tmp_path / "cache")
    lines = (json.dumps({"text": f"Kite {n} flies over Zürich's roofs. "}) for n in range(60))
    (tmp_path / "english.jsonl").write_text("\n".join(lines))
    return Inputs(tmp_path, megabytes=1)


@pytest.mark.parametrize(("model", "right"), [("uncased", True), ("cased", False)])
def test_a_worker_tells_the_right_vocabulary_from_another(inputs, model, right):
    file = assets.hub(f"google-bert/bert-base-{model}") / "tokenizer.json"
    job = Job("tokenizers-0.23", file, [("check", "check", inputs.sample("bert"))])
    check = job.run(sys.executable)["check"]
    results = Results(checks={"bert": {"peer": check}})
    assert check["english"]["differing"] == (0 if right else 25)
    assert results.is_exact("bert", "peer") is right
    assert results.is_grossly_wrong("bert", "english", "peer") is not right
