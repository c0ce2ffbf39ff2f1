"""What only a real process shows: pipes, terminals, locales and installations."""

import json
import re
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import pytest

from support.command_line import TOKKIT, environment, on_terminal, piped
from support.distributions import install

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_the_installed_command_pipes_a_file_through_unchanged(model):
    data = "ab é\r\n\x1b[2J\u202e\r 12".encode()
    script = Path(sysconfig.get_path("scripts"), "tokkit")
    ids = subprocess.check_output([script, "encode", model], input=data, env=environment())
    assert piped("decode", model, stdin=ids, **ASCII_LOCALE).stdout == data


def test_a_pipe_gets_part_of_a_character_and_a_terminal_an_escape(model, reference):
    ids = [str(id_) for id_ in reference.encode("\x1b[2J\u202e\né")[:-1]]
    assert piped("decode", model, *ids).stdout == b"\x1b[2J\xe2\x80\xae\n\xc3"
    assert on_terminal("decode", model, *ids) == "\\x1b[2J\\u202e\n\\xc3\n"


def test_only_a_terminal_gets_colour(model):
    plain = piped("show", model, "ab é", **ASCII_LOCALE).stdout.decode()
    assert plain.startswith("ab  ␣   \\xc3 \\xa9\n")
    coloured = on_terminal("show", model, "ab é")
    assert coloured != plain
    assert re.sub(r"\x1b\[[0-9;]+m", "", coloured) == plain
    assert on_terminal("show", model, "ab é", NO_COLOR="1") == plain


def test_an_argument_in_another_encoding_is_refused(model):
    finished = piped("encode", model, b"caf\xe9")
    assert (finished.returncode, finished.stdout) == (2, b"")
    assert finished.stderr.count(b"\n") == 1
    assert b"--encoding" in finished.stderr


@pytest.mark.parametrize("command", ["encode", "show"])
def test_a_reader_that_leaves_early_causes_no_traceback(model, tmp_path, command):
    (tmp_path / "long.txt").write_text("ab " * 50_000)
    with subprocess.Popen(
        [*TOKKIT, command, model, "--file", tmp_path / "long.txt"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
    ) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_output_that_cannot_be_written_is_an_error(model):
    with (model / "tokenizer.json").open("rb") as read_only:
        finished = piped("count", model, "ab", stdout=read_only)
    assert finished.returncode == 2
    assert re.fullmatch(rb"tokkit: error: standard output: .*\n", finished.stderr)


def test_plugins_lists_the_working_the_broken_and_the_disabled(tmp_path):
    install(tmp_path, "tokkit-moss", "moss", "raise RuntimeError('too\\ndry\\x1b[2J')")
    variables = {"PYTHONPATH": str(tmp_path), "TOKKIT_DISABLE_PLUGINS": "qwen2"}

    out = piped("plugins", **variables).stdout.decode()
    facts = {
        each["name"]: each for each in json.loads(piped("plugins", "--json", **variables).stdout)
    }
    assert [line.split()[0] for line in out.splitlines()] == list(facts)
    assert re.search(r"^moss +tokkit-moss 1\.2 +error: .*RuntimeError.*dry", out, re.M)
    assert re.search(r"^qwen2 +tokkit \S+ +disabled", out, re.M)
    assert re.search(r"families: legacy-llama2c-binary; formats: tokenizer\.bin$", out, re.M)
    assert "\x1b" not in out
    assert (facts["spm"]["families"], facts["spm"]["error"]) == (["spm"], None)


def test_two_formats_with_an_equal_claim_are_told_apart_by_read_as(model, tmp_path):
    source = (
        "import tokkit\n"
        "@tokkit.hookimpl\n"
        "def tokkit_formats():\n"
        f"    read = lambda file: tokkit.read_source({str(model)!r})\n"
        "    matches = lambda file: file.read(4) == b'TWIN'\n"
        "    return [tokkit.Format(name=name, matches=matches, read=read) for name in 'ab']\n"
    )
    install(tmp_path, "tokkit-twins", "twins", source)
    (tmp_path / "file").write_text("TWIN")
    count = partial(piped, "count", tmp_path / "file", "ab", PYTHONPATH=str(tmp_path))
    assert b"Choose with --read-as a, or" in count().stderr
    assert count("--read-as", "a").returncode == 0


def test_plugins_says_when_there_is_no_kernel():
    # None in sys.modules is how Python marks a module as absent.
    program = "import sys; sys.modules['_tokkit_kernel'] = None; import tokkit.cli as c; c.main()"
    out = subprocess.check_output([sys.executable, "-c", program, "plugins"], text=True)
    assert out.splitlines()[-1].startswith("Only the Python engine is installed.")


def test_counting_imports_nothing_that_only_other_commands_need(model):
    finished = piped("count", model, "ab", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +([\w.]+)$", finished.stderr.decode(), re.M))
    assert "typer" in imported
    assert not imported & {"rich", "numpy", "jinja2", "gguf", "tokkit.inspection.comparison"}
