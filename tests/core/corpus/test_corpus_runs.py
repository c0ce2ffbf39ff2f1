"""A corpus's shards, and runs that are stopped, repeated or taken up again."""

import gzip
import json
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.command_line import TOKKIT
from tokkit import Corpus, Tokenizer, TokkitError, TokkitWarning, tokenize_corpus
from tokkit.spec import AddedToken, Lowercase

pytestmark = pytest.mark.filterwarnings("ignore:Skipped:tokkit.TokkitWarning")

TEXTS = ["a", "aaaa", "", "aa", "aaaaaaaaa", "a"]


@pytest.fixture
def small(tmp_path):
    path = tmp_path / "small.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    return path


def test_numpy_and_json_alone_read_the_shards(tok, small, tmp_path, engine):
    tok = Tokenizer(replace(tok.spec, eos_id=260), engine=engine)
    tokenize_corpus(tok, small, tmp_path / "out", shard_tokens=6, add_eos=True)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert [manifest[key] for key in ("version", "complete", "documents", "tokens")] == [
        1,
        True,
        6,
        23,
    ]
    ids, offsets = (
        [np.load(tmp_path / "out" / shard[key]) for shard in manifest["shards"]]
        for key in ("ids", "offsets")
    )
    assert [each.tolist() for each in offsets] == [[0, 2, 7], [0, 1, 4, 14], [0, 2]]
    assert ids[0].tolist() == [64, 260, 64, 64, 64, 64, 260]
    assert (ids[0].dtype, offsets[0].dtype) == (np.uint16, np.int64)


@pytest.mark.parametrize(("id_", "dtype"), [(65535, "uint16"), (65536, "uint32")])
def test_ids_are_uint16_just_where_the_vocabulary_fits(id_, dtype, tok, small, tmp_path):
    tok = Tokenizer(replace(tok.spec, added_tokens=[AddedToken(id=id_, text="aaaa")]))
    document = tokenize_corpus(tok, small, tmp_path / "out")[1]
    assert (document.tolist(), document.dtype) == ([id_], dtype)


def test_a_corpus_is_a_sequence_that_survives_moving_and_pickling(tok, small, expected, tmp_path):
    tokenize_corpus(tok, small, tmp_path / "out", shard_tokens=3)
    corpus = pickle.loads(pickle.dumps(Corpus((tmp_path / "out").rename(tmp_path / "moved"))))
    assert [corpus[at].tolist() for at in range(-6, 6)] == expected(TEXTS * 2)
    assert [document.tolist() for document in corpus[1:4]] == expected(TEXTS[1:4])
    with pytest.raises(IndexError):
        corpus[6]


def test_an_empty_file_gives_an_empty_corpus(tok, tmp_path):
    (tmp_path / "a.jsonl").touch()
    assert list(tokenize_corpus(tok, tmp_path / "a.jsonl", tmp_path / "out")) == []


def test_the_number_of_threads_changes_nothing(tok, large, files_in, tmp_path):
    path, texts = large
    steps = []
    tokenize_corpus(tok, path, tmp_path / "one", threads=1, shard_tokens=3_000_000)
    corpus = tokenize_corpus(
        tok,
        path,
        tmp_path / "five",
        threads=5,
        shard_tokens=3_000_000,
        progress=lambda *step: steps.append(step),
    )
    assert files_in(tmp_path / "one") == files_in(tmp_path / "five")
    assert np.array_equal(np.concatenate(list(corpus)), tok.encode_batch(texts).ids)
    assert steps == sorted(steps)
    assert steps[0][0] < steps[-1][0] == steps[-1][1] == path.stat().st_size


# Runs a command line, and is killed at the first thing that it does once a file is there.
DOOMED = """
import os, signal, sys
from tokkit.cli import main

def die_if_due(event, arguments):
    if event != "os.kill" and os.path.exists(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_if_due)
main(sys.argv[2:])
"""


def test_a_killed_run_goes_on_to_the_same_files(tok, model, large, files_in, tmp_path):
    inputs, out = [large[0]] * 3, tmp_path / "out"
    arguments = ["corpus", model, *inputs, "--out", out, "--shard-tokens", "500000"]
    for number in (2, 30):
        last = out / f"shard-{number:05}.ids.npy"
        process = subprocess.run([sys.executable, "-c", DOOMED, last, *arguments])
        assert process.returncode == -signal.SIGKILL
        with pytest.raises(TokkitError, match="not finished"):
            Corpus(out)
    kept = (out / "shard-00020.ids.npy").stat()
    subprocess.run([*TOKKIT, *arguments], check=True)
    assert (out / "shard-00020.ids.npy").stat().st_mtime_ns == kept.st_mtime_ns
    tokenize_corpus(tok, inputs, tmp_path / "whole", shard_tokens=500_000)
    assert files_in(out) == files_in(tmp_path / "whole")


@pytest.fixture
def mixed(tmp_path):
    """Every kind of input, with bad records among the good."""
    lines = b'{"text": "abab"}\nbad\n\n{"text": "12"}\n{"text": "c"}\nbad\n'
    paths = [tmp_path / name for name in ("a.jsonl", "b.txt", "c.parquet", "d.jsonl.gz", "e.txt")]
    paths[0].write_bytes(lines)
    paths[1].write_text("text")
    pq.write_table(pa.table({"text": ["x", None, "yy", "z", "ww"]}), paths[2], row_group_size=3)
    paths[3].write_bytes(gzip.compress(lines.decode().encode("utf-16")))
    paths[4].write_bytes(b"\xe9")
    return paths


def test_a_run_can_go_on_from_every_shard_of_every_kind_of_input(tok, mixed, files_in, tmp_path):
    out, options = tmp_path / "out", {"shard_tokens": 1, "skip_bad": True}
    corpus = tokenize_corpus(tok, mixed, out, **options)
    assert (len(corpus), corpus.skipped) == (11, 6)
    whole = files_in(out)
    for number in range(corpus.shard_count):
        (out / f"shard-{number:05}.offsets.npy").write_bytes(b"cut")
        with pytest.raises(TokkitError, match="missing or damaged"):
            Corpus(out)[number]
        with pytest.warns(TokkitWarning, match=f"from number {number} on are made again"):
            tokenize_corpus(tok, mixed, out, **options)
        assert files_in(out) == whole


def test_after_a_bad_record_is_corrected_only_its_file_is_done_again(
    tok, small, expected, tmp_path
):
    other, out = tmp_path / "other.jsonl", tmp_path / "out"
    other.write_text("oops\n")
    with pytest.raises(TokkitError, match=r"other\.jsonl, line 1"):
        tokenize_corpus(tok, [small, other], out, shard_tokens=1)
    kept = (out / "shard-00000.ids.npy").stat().st_mtime_ns
    other.write_text('{"text": "b"}\n')
    corpus = tokenize_corpus(tok, [small, other], out, shard_tokens=1)
    assert [document.tolist() for document in corpus] == expected([*TEXTS, "b"])
    assert (out / "shard-00000.ids.npy").stat().st_mtime_ns == kept


def test_an_input_that_changed_midway_is_not_mixed_with_its_old_self(tok, small, tmp_path):
    other, out = tmp_path / "other.jsonl", tmp_path / "out"
    other.write_text("oops\n")
    with pytest.raises(TokkitError):
        tokenize_corpus(tok, [small, other], out, shard_tokens=1)
    small.write_text('{"text": "b"}\n')
    with pytest.warns(TokkitWarning, match=r"small\.jsonl has changed"):
        corpus = tokenize_corpus(tok, [small, other], out, shard_tokens=1, skip_bad=True)
    assert [document.tolist() for document in corpus] == [[65]]
    assert len(list(out.glob("shard-*"))) == 2


def test_another_jobs_corpus_is_replaced_only_by_force(tok, small, files_in, tmp_path):
    out = tmp_path / "out"
    tokenize_corpus(tok, small, out)
    (out / "notes.txt").write_text("mine")
    before = files_in(out)
    assert len(tokenize_corpus(tok, small, out)) == len(TEXTS)
    lowercasing = Tokenizer(replace(tok.spec, normalizers=[Lowercase()]))
    for other, files, options, difference in (
        (lowercasing, small, {}, "another tokenizer"),
        (tok, small, {"parse_special": True}, "parse_special set to False"),
        (tok, [small, small], {}, "other input files"),
    ):
        with pytest.raises(TokkitError, match=f"made with {difference}.*force=True"):
            tokenize_corpus(other, files, out, **options)
    os.utime(small, (0, 0))
    with pytest.raises(TokkitError, match="an earlier state of"):
        tokenize_corpus(tok, small, out)
    assert files_in(out) == before
    assert len(tokenize_corpus(tok, [small, small], out, force=True)) == 2 * len(TEXTS)
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "an app"}', "not the manifest of a tokkit corpus"),
        ('{"format": "tokkit-corpus", "version": 3}', "version 3.*Upgrade tokkit"),
    ],
)
def test_a_strange_manifest_is_left_alone_even_by_force(content, message, tok, small, tmp_path):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(TokkitError, match=message):
        tokenize_corpus(tok, small, tmp_path, force=True)
    assert (tmp_path / "manifest.json").read_text() == content


def test_two_runs_cannot_share_a_folder(tok, small, tmp_path):
    def intrude(done, total):
        tokenize_corpus(tok, small, tmp_path / "out")

    with pytest.raises(TokkitError, match="another run is writing here"):
        tokenize_corpus(tok, small, tmp_path / "out", progress=intrude)


def test_a_corpus_stays_readable_from_another_working_folder(tok, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.txt").write_text("ab")
    corpus = tokenize_corpus(tok, "one.txt", "tokens")
    monkeypatch.chdir(tmp_path.parent)
    assert [corpus[0].tolist()] == expected(["ab"])
