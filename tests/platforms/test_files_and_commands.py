"""Paths, line ends, encodings and open files, where Windows differs from other systems."""

import json
import os
import subprocess
import sys

import pytest

import tokkit
from support.recording import options, path, recorded
from tokkit.cli import app

TEXT = "a\r\nb\n\x1a é語😀\r"
"""In text mode Windows would change these line ends, and stop reading at Ctrl-Z."""
LEGACY_LOCALE = {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory. No legacy code page can spell its name."""
    folder = tmp_path / "my módel 語 [1]"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def model(folder):
    """A tokenizer.json in which each byte is a token, and is its own id."""
    pieces = [tokkit.spec.bytes_to_piece(bytes([byte])) for byte in range(256)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    content = {
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {p: id_ for id_, p in enumerate(pieces)}, "merges": []},
    }
    (folder / "tokenizer.json").write_bytes(json.dumps(content, ensure_ascii=False).encode())
    return folder / "tokenizer.json"


def command(*arguments):
    return [sys.executable, "-P", "-m", "tokkit", *map(str, arguments)]


def output_of(*arguments, stdin=b""):
    variables = os.environ | LEGACY_LOCALE | {"WORD": "expanded"}
    finished = subprocess.run(command(*arguments), input=stdin, capture_output=True, env=variables)
    assert (finished.returncode, finished.stderr) == (0, b"")
    return finished.stdout


def ids_line(text):
    return " ".join(map(str, text.encode())).encode() + b"\n"


def test_a_path_loads_however_it_is_spelt(model, folder, monkeypatch):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(folder))
    names = [model, str(model), model.as_posix(), f"{folder}{os.sep}", f".{os.sep}{model.name}"]
    for name in (*names, f"~{os.sep}{model.name}", f"..{os.sep}{folder.name}"):
        assert tokkit.load(name).encode(TEXT) == list(TEXT.encode())


def test_a_missing_path_is_not_taken_for_a_hub_id(folder):
    with pytest.raises(tokkit.TokkitError, match=r"no such file or folder\. Check the path"):
        tokkit.load(str(folder / "absent"))


def test_a_vocabulary_from_notepad_loads(folder):
    (folder / "vocab.txt").write_bytes("[UNK]\r\n[CLS]\r\n[SEP]\r\nß\r\n".encode("utf-8-sig"))
    assert tokkit.load(folder).encode("ß") == [1, 3, 2]


@pytest.mark.parametrize(
    ("name", "format"), [("bert", "tokkit"), ("bert", "tokenizer.json"), ("mistral", "gguf")]
)
@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
def test_a_saved_file_is_the_exported_bytes_and_can_replace_the_loaded_one(name, format, folder):
    target = folder / "saved"
    tokkit.load(path(name)).save(target, format=format)
    loaded = tokkit.load(target)
    loaded.save(target, format=format, force=True)
    with pytest.raises(tokkit.TokkitError, match="exists"):
        loaded.save(target, format=format)
    assert list(folder.iterdir()) == [target]
    assert target.read_bytes() == loaded.export(format)
    case = recorded(name)[-1]
    assert tokkit.load(target).encode(case["text"], **options(name)) == case["ids"]


def test_pipes_carry_bytes_unchanged_in_a_legacy_locale(model):
    ids = output_of("encode", model, stdin=TEXT.encode())
    assert ids == ids_line(TEXT)
    assert output_of("decode", model, stdin=ids.replace(b"\n", b"\r\n")) == TEXT.encode()
    drawn = output_of("show", model, "a b", "--color", "always").decode()
    assert "␣" in drawn
    assert "\x1b[" in drawn


def test_a_file_from_powershell_is_read(model, folder):
    """Its `>` writes UTF-16."""
    (folder / "é.txt").write_bytes(TEXT.encode("utf-16"))
    assert output_of("encode", model, "--file", "é.txt") == ids_line(TEXT)


@pytest.mark.parametrize("text", ["é語😀", "%WORD% $WORD 100%%", "*", "~"])
def test_an_argument_is_encoded_as_it_was_typed(model, text):
    assert output_of("encode", model, text) == ids_line(text)


def test_wildcards_name_files_where_the_shell_has_not_expanded_them(model, folder):
    for name in ("b.txt", "a[1].txt"):
        (folder / name).write_bytes(name.encode())
    output_of("corpus", model, folder / "*.txt", "--out", "out")
    assert [bytes(ids.tolist()) for ids in tokkit.Corpus("out")] == [b"a[1].txt", b"b.txt"]
    assert output_of("encode", model, "--file", "?.txt") == ids_line("b.txt")


def test_help_prints_in_a_legacy_locale():
    names = [each.name for each in app.registered_commands]
    program = (
        "import contextlib, sys, tokkit.cli\n"
        "for name in sys.argv[1:]:\n"
        "    with contextlib.suppress(SystemExit): tokkit.cli.main([name, '--help'])"
    )
    finished = subprocess.run(
        [sys.executable, "-P", "-c", program, *names],
        input=b"",
        capture_output=True,
        env=os.environ | LEGACY_LOCALE,
    )
    assert (finished.stdout.count(b"Usage: tokkit"), finished.stderr) == (len(names), b"")


def test_a_reader_that_leaves_early_causes_no_error(model, folder):
    (folder / "long.txt").write_bytes(b"ab " * 100_000)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command("encode", model, "--file", "long.txt"), **pipes) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def write_records(path, texts):
    lines = (json.dumps({"text": text}, ensure_ascii=False) + "\r\n" for text in texts)
    path.write_bytes("".join(lines).encode("utf-8-sig"))
    return path


def texts_in(corpus):
    return [bytes(ids.tolist()).decode() for ids in corpus]


def test_a_corpus_is_written_resumed_and_moved(model, folder, engine):
    tok, texts = tokkit.load(model, engine=engine), [f"{n}{TEXT}" for n in range(10)]
    records = write_records(folder / "é.jsonl", texts)
    assert texts_in(tokkit.tokenize_corpus(tok, records, "out", shard_tokens=40)) == texts
    (folder / "out/shard-00001.ids.npy").unlink()
    with pytest.warns(tokkit.TokkitWarning, match="made again"):
        tokkit.tokenize_corpus(tok, records, "out", shard_tokens=40)
    assert texts_in(tokkit.Corpus((folder / "out").rename("moved"))) == texts


def test_replacing_a_corpus_that_is_still_mapped_loses_nothing(model, folder):
    """Windows cannot delete a mapped file. There the run must refuse, and keep the old corpus."""
    tok = tokkit.load(model)
    old = tokkit.tokenize_corpus(
        tok, write_records(folder / "a.jsonl", ["one", "two"]), "out", shard_tokens=1
    )
    held, records = old[1], write_records(folder / "b.jsonl", ["new"])
    if sys.platform == "win32":
        with pytest.raises(tokkit.TokkitError, match="close any program that reads its shards"):
            tokkit.tokenize_corpus(tok, records, "out", force=True)
        assert texts_in(tokkit.Corpus("out")) == ["one", "two"]
        held = held.copy()
        del old
    assert texts_in(tokkit.tokenize_corpus(tok, records, "out", force=True)) == ["new"]
    assert texts_in([held]) == ["two"]
