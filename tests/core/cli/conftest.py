import io
import json
import sys
from typing import NamedTuple

import pytest

from support.hf_reference import Reference, dumped, tiny
from tokkit.cli import main

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)


class Outcome(NamedTuple):
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        assert self.err == ""
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The message of a run that failed as it should: one line, status 2, no output."""
        assert (self.status, self.data) == (2, b"")
        assert self.err.startswith("tokkit: error: ")
        assert self.err[:-1].isprintable()
        return self.err


@pytest.fixture
def run(capsysbinary, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return Outcome(ended.value.code, out, err.decode())

    return run


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a small byte-level tokenizer with a chat template."""
    folder = tmp_path_factory.mktemp("model")
    config = {"bos_token": "<s>", "eos_token": "<end>", "chat_template": TEMPLATE}
    (folder / "tokenizer.json").write_bytes(dumped(tiny()))
    (folder / "tokenizer_config.json").write_bytes(dumped(config))
    return folder


@pytest.fixture(scope="session")
def reference(model):
    """`tokenizers` on that tokenizer."""
    return Reference(model / "tokenizer.json")
