"""Files as people save them, and files that are not what was wanted."""

import gzip
import os
import pickle
import re
import subprocess
import sys

import pytest

import tokkit
from support.hf_reference import TINY_PIECES, dumped, tiny
from tokkit.limits import MAX_FILE_SIZE
from tokkit.loading.places import LocalFolder

CONTENT = dumped(tiny())
SETTINGS = {
    "tokenizer_config.json": '{\n"pad_token": "é"\n}\n',
    "chat_template.jinja": "é\n{{ messages[0].content }}\n",
}
FOLDERS = {
    "tokenizer.json": ({"tokenizer.json": CONTENT.decode()}, [256, 257]),
    "vocab.json": (
        {
            "vocab.json": dumped({piece: id_ for id_, piece in enumerate(TINY_PIECES)}).decode(),
            "merges.txt": "#version: 0.2\na b\nĠ ab\n",
        },
        [256, 257],
    ),
    "vocab.txt": ({"vocab.txt": "a\n[UNK]\né\n##b\n"}, [0, 3, 0, 3]),
}
SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "more newlines": lambda text: f"{text}\n  \n".encode(),
    "spaces at line ends": lambda text: re.sub("(?<=[b,])\n", " \n", text).encode(),
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("format", FOLDERS)
def test_how_the_files_were_saved_makes_no_difference(tmp_path, format, save):
    files, ids = FOLDERS[format]
    for name, text in (files | SETTINGS).items():
        (tmp_path / name).write_bytes(SAVED[save](text))
    tok = tokkit.load(tmp_path)
    assert tok.encode("ab ab") == ids
    assert tok.vocab_size == {"tokenizer.json": 262, "vocab.json": 259, "vocab.txt": 4}[format]
    assert tok.id_to_token(tok.pad_id) == "é"
    assert tok.spec.chat_templates["default"].rstrip() == "é\n{{ messages[0].content }}"


def test_any_spelling_of_a_path_will_do(tmp_path, monkeypatch):
    folder = tmp_path / "mes modèles [1]"
    folder.mkdir()
    (folder / "Tokenizer.JSON").write_bytes(CONTENT)
    (tmp_path / "link.gguf").symlink_to(folder / "Tokenizer.JSON")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folder)
    for source in (folder, f"{folder}/", "~/link.gguf", "~/mes modèles [1]", ".", "Tokenizer.JSON"):
        assert tokkit.load(source).encode("ab") == [256]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_file_may_be_given_as_bytes(kind):
    assert tokkit.load(kind(CONTENT)).encode("ab") == [256]


def test_a_file_may_be_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(CONTENT)
        assert tokkit.load(f"/dev/fd/{reading}").encode("ab") == [256]


def test_the_order_of_a_tokenizer_jsons_keys_is_free():
    assert tokkit.load(dumped(dict(reversed(tiny().items())))).encode("ab") == [256]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (CONTENT[: len(CONTENT) // 2], "cut short, download it again"),
        (CONTENT[:20], "cut short"),
        (bytes(4096), "nothing but zeros"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html><body>404</body></html>", "web page"),
        (b"Entry not found", "server's error message"),
        (gzip.compress(CONTENT), "archive"),
        (pickle.dumps({"a": 0}), "pickle"),
        ((40).to_bytes(8, "little") + b'{"__metadata__": {}}', "safetensors"),
        (b'{"tokenizer_class": "GPT2Tokenizer"}', "settings, without a vocabulary"),
        (b"#version: 0.2\na b\n", "merges alone"),
        ("[UNK]\ncafé\n".encode("cp1252"), "not valid UTF-8 at byte 9"),
        (CONTENT.replace("é".encode(), b"\xe9"), "valid UTF-8"),
        (b"// Mine\n" + CONTENT, "a comment or a code fence"),
        (b"Dear reader,\nthis is a letter.\n", "not a tokenizer in any known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, content, message):
    path = tmp_path / "tokenizer.json"
    path.write_bytes(content)
    with pytest.raises(tokkit.TokkitError, match=f"^{re.escape(str(path))}: .*{message}"):
        tokkit.load(path)


def test_a_file_over_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "tokenizer.json").open("wb") as file:
        file.write(CONTENT)
        file.truncate(MAX_FILE_SIZE + 1)
    with pytest.raises(tokkit.TokkitError, match="over the limit"):
        tokkit.load(tmp_path)


def test_a_broken_link_is_reported(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(tmp_path / "gone")
    with pytest.raises(tokkit.TokkitError, match=r"tokenizer\.json: cannot be opened"):
        tokkit.load(tmp_path)


@pytest.mark.parametrize(
    "source", ["model.gguf", "models/model.gguf", "./gpt2", "~/no/such", "/no/such", "C:\\model"]
)
def test_a_mistyped_path_is_not_looked_for_on_the_hub(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tokkit.TokkitError, match=r"no such file or folder\. Check the path"):
        tokkit.load(source)


def test_a_near_miss_is_suggested(tmp_path):
    (tmp_path / "tokenizer.json").touch()
    with pytest.raises(tokkit.TokkitError, match=r"Did you mean .*tokenizer\.json\?"):
        tokkit.load(tmp_path / "tokeniser.json")


@pytest.mark.parametrize("source", [None, 7, "", CONTENT.decode()], ids=range(4))
def test_what_is_no_source_is_refused(source):
    with pytest.raises(tokkit.TokkitError, match="Pass a"):
        tokkit.load(source)


def test_a_folder_that_cannot_be_listed_is_named(tmp_path):
    with pytest.raises(tokkit.TokkitError, match=r"gone: cannot be listed"):
        list(LocalFolder(tmp_path / "gone").names)


def test_loading_a_local_file_imports_no_heavy_library(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(CONTENT)
    code = "import sys, tokkit; tokkit.load(sys.argv[1]).encode('ab'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert not {"numpy", "jinja2", "gguf", "huggingface_hub", "typer", "rich"} & set(imported)
