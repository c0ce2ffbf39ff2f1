"""Choosing the format, writing a file whole or not at all, and plugins' writers."""

import json
import shutil
import stat
from dataclasses import replace

import pytest

import tokkit
from support import models
from support.hf_reference import dumped, tiny
from tokkit import Format, Source, Spec, Tokenizer, TokkitError, atomic
from tokkit.spec import WordLevel

pytestmark = pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")

TOK = tokkit.load(dumped(tiny()))


@pytest.mark.parametrize(
    ("name", "format", "start"),
    [
        ("tokenizer.json", None, b'{\n  "version"'),
        ("my modèle.GGUF", None, b"GGUF"),
        ("new/folder/a.tiktoken", None, b"IQ== 0\n"),
        ("small.tokkit.json", None, b'{"format":"tokkit"'),
        ("named.json", "gguf", b"GGUF"),
    ],
)
def test_the_ending_or_the_argument_chooses_the_format(name, format, start, tmp_path):
    TOK.save(tmp_path / name, format)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert list((tmp_path / name).parent.iterdir()) == [tmp_path / name]


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("a.txt", None, r"a\.txt: its ending chooses no format.*gguf \(\*\.gguf\)"),
        ("a", "sentencepiece", "no format 'sentencepiece' can be written"),
        ("", None, "this is a folder"),
        ("file/a.json", None, "cannot be written"),
    ],
)
def test_a_wrong_target_is_named_with_the_remedy(name, format, message, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TokkitError, match=message):
        TOK.save(tmp_path / name, format)


def test_a_file_is_replaced_only_by_force_and_through_its_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.json"
    real.write_text("precious")
    link.symlink_to(real)
    with pytest.raises(TokkitError, match=r"exists.*force=True"):
        TOK.save(link)
    with pytest.raises(TokkitError, match="other ids"):
        TOK.save(link, "tokenizer.bin", force=True)
    assert real.read_text() == "precious"
    TOK.save(link, force=True)
    assert link.is_symlink()
    assert json.loads(real.read_text())["model"]["type"] == "BPE"


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("format", ["gguf", "tokenizer.json"])
def test_a_models_weights_are_never_replaced(format, force, tmp_path):
    original = models.tiny_gguf("llama-spm")
    path = shutil.copyfile(original, tmp_path / "model.gguf")
    with pytest.raises(TokkitError, match="holds a model's weights"):
        TOK.save(path, format, force=force)
    assert path.read_bytes() == original.read_bytes()


def test_a_gguf_without_weights_can_be_replaced(tmp_path):
    TOK.save(path := tmp_path / "vocabulary.gguf")
    TOK.save(path, "tokenizer.json", force=True)
    assert tokkit.load(path).spec.format == "tokenizer.json"


def test_a_saved_file_has_the_rights_of_any_new_file(tmp_path):
    TOK.save(tmp_path / "a.json")
    (tmp_path / "b").touch()
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_rights_even_while_it_is_written(mode, tmp_path):
    (path := tmp_path / "a.json").touch()
    path.chmod(mode)
    before = path.stat().st_mode
    TOK.save(path, force=True)
    assert path.stat().st_mode == before
    with atomic.writing(path, overwrite=True):
        assert [each.stat().st_mode for each in tmp_path.iterdir()] == [before, before]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic.writing(tmp_path / "a", overwrite=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_name_that_is_taken_during_the_write_is_not_overwritten(tmp_path):
    with pytest.raises(FileExistsError), atomic.writing(tmp_path / "a", overwrite=False):
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


WORDS = Format(
    name="words",
    matches=lambda file: file.read(5) == b"words",
    read=lambda file: Source(
        spec=Spec(model=WordLevel(pieces=file.read().decode().split()[1:], unk_id=0))
    ),
    write=lambda spec: " ".join(["words", *spec.model.pieces]).encode(),
    suffixes=(".words",),
)


def test_a_plugins_writer_is_checked_like_the_others(tmp_path):
    spec = Spec(model=WordLevel(pieces=["?", "hello"], unk_id=0))
    Tokenizer(spec).save(tmp_path / "a.words", plugins=[WORDS])
    assert (tmp_path / "a.words").read_text() == "words ? hello"
    with pytest.raises(TokkitError, match="other ids"):
        TOK.export("words", plugins=[WORDS])
    with pytest.raises(TokkitError, match=r"plugin 'words'.*not bytes"):
        Tokenizer(spec).export("words", plugins=[replace(WORDS, write=str)])
