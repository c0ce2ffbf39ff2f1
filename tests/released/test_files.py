"""What users stored with a release still opens, and so do the files of its example plugins."""

import json
import os
import shutil
import sys

import pytest

import tokkit
from support.releases import CORPUS_OPTIONS, RELEASES, TEXTS, json_line, plugins, recorded, results
from tokkit.testing import check_contract

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release in RELEASES for name in recorded(release, "results")],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_stored_file_gives_what_it_gave(release, name, engine):
    assert results(release, name, engine) == recorded(release, "results")[name]


@each_release
def test_an_interrupted_corpus_is_taken_up_again(release, tmp_path):
    folder = shutil.copytree(release / "files/corpus", tmp_path / "corpus")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    (source,) = manifest["inputs"]
    texts = tmp_path / source["path"]
    texts.write_text("".join(map(json_line, TEXTS)))
    os.utime(texts, ns=(source["modified_ns"],) * 2)
    source["path"], first = str(texts), manifest["shards"][0]
    manifest |= {"complete": False, "shards": [first]}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    written = (folder / first["ids"]).stat().st_mtime_ns

    tok = tokkit.load(release / "files/bpe.tokkit.json")
    tokkit.tokenize_corpus(tok, [texts], folder, **CORPUS_OPTIONS)

    documents = [ids.tolist() for ids in tokkit.Corpus(folder)]
    assert documents == recorded(release, "results")["corpus"]["documents"]
    assert (folder / first["ids"]).stat().st_mtime_ns == written


@each_release
@pytest.mark.parametrize("name", ["tekken.json", "mecab"])
def test_a_released_plugin_keeps_the_contract(release, name, monkeypatch):
    modules = plugins(release)
    # A Python stage is pickled by its module's name.
    for module in modules.values():
        monkeypatch.setitem(sys.modules, module.__name__, module)
    tok = tokkit.load(release / "files" / name, plugins=modules.values())
    assert tok.family == name.removesuffix(".json")
    check_contract(tok, texts=TEXTS, round_trip=None)


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("bpe.tokkit.json", "files/bpe.tokkit.json", b"NFKC", b"NFC"),
        ("corpus", "files/corpus/shard-00000.ids.npy", b"\x02\x00", b"\x03\x00"),
        ("pretrained-bpe", "files/pretrained-bpe/tokenizer_config.json", b'"left"', b'"right"'),
        ("tekken.json", "plugins/tokkit_tekken.py", b"add_bos=True", b"add_bos=False"),
        ("mecab", "plugins/tokkit_mecab.py", b"yield start, end", b"yield start, start + 1"),
    ],
)
def test_the_guard_sees_other_ids(tmp_path, name, file, old, new):
    release = shutil.copytree(RELEASES[0], tmp_path / "release")
    (release / file).write_bytes((release / file).read_bytes().replace(old, new))
    assert results(release, name) != recorded(release, "results")[name]
