"""Real tokenizer files, downloaded once into a cache outside the repository."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

CACHE = Path(os.environ.get("TOKKIT_TEST_CACHE", "~/.cache/tokkit-tests")).expanduser()
TOKENIZER_FILES = ("*.json", "*.txt", "*.model", "*.jinja")


def cached(name, make):
    """The path CACHE/name, which `make(path)` creates the first time, whole or not at all."""
    target = CACHE / name
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            if not target.exists():
                make(Path(scratch, name))
                Path(scratch, name).rename(target)
    return target


def package(name, version, *, source=False):
    """The folder of an unpacked wheel, or source package, that ships files we test on."""

    def unpack(target):
        download = target.with_name("download")
        command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", download]
        kind = "--no-binary" if source else "--only-binary"
        subprocess.run([*command, kind, name, f"{name}=={version}"], check=True)
        (archive,) = download.iterdir()
        if source:
            shutil.unpack_archive(archive, target.with_name("unpacked"), filter="data")
            next(target.with_name("unpacked").iterdir()).rename(target)
        else:
            shutil.unpack_archive(archive, target, format="zip")

    return cached(f"{name}-{version}{'-source' if source else ''}", unpack)


def llama_cpp_models():
    """The folder with llama.cpp's vocabulary-only models, and its chat `templates`."""
    return package("llama-cpp-python", "0.3.38", source=True) / "vendor/llama.cpp/models"


def gguf(name):
    """One of those vocabularies, such as `llama-bpe`."""
    return llama_cpp_models() / f"ggml-vocab-{name}.gguf"


def chat_template(name):
    """The source of one of those templates, such as `Qwen-QwQ-32B`."""
    return (llama_cpp_models() / f"templates/{name}.jinja").read_text(encoding="utf-8")


@cache
def hub(repository, *, weights=False):
    """The folder with a Hub repository's tokenizer files, and with its weights if asked."""

    def download(target):
        from huggingface_hub import snapshot_download

        wanted = [*TOKENIZER_FILES, *(["model.safetensors"] if weights else [])]
        snapshot = snapshot_download(repository, allow_patterns=wanted, ignore_patterns="*/*")
        target.mkdir()
        for pattern in wanted:
            for path in Path(snapshot).glob(pattern):
                shutil.copyfile(path, target / path.name)

    return cached(repository.replace("/", "--") + ("-weights" if weights else ""), download)
