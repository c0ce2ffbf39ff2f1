"""`tokkit chunk`."""

import json
from pathlib import Path


def test_each_chunk_is_a_line_of_json(run, model, reference):
    Path("notes.txt").write_bytes("ab ab\r\n\r\né".encode("utf-16"))
    lines = run("chunk", model, "--file", "notes.txt", "--max-tokens", 3).out.splitlines()
    first = {"text": "ab ab", "start": 0, "end": 5, "tokens": len(reference.encode("ab ab"))}
    second = {"text": "é", "start": 9, "end": 10, "tokens": len(reference.encode("é"))}
    assert list(map(json.loads, lines)) == [
        {"file": "notes.txt"} | each for each in (first, second)
    ]
    assert run("chunk", model, "--max-tokens", 3, stdin=b"ab ab").json == first


def test_impossible_sizes_are_errors(run, model):
    assert "--max-tokens" in run("chunk", model, "ab").error
    assert "--max-tokens" in run("chunk", model, "ab", "--max-tokens", -1).error
    assert "overlap is 4" in run("chunk", model, "ab", "--max-tokens", 4, "--overlap", 4).error
    assert "does not fit in 1 tokens" in run("chunk", model, "🪁", "--max-tokens", 1).error
