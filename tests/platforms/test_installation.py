"""What an installation says about its kernel."""

import subprocess
import sys
import sysconfig

import pytest

from tokkit.engine import how_to_get_kernel

# None in sys.modules is how Python marks a module as absent.
WITHOUT_KERNEL = "import sys; sys.modules['_tokkit_kernel'] = None\n"
TWO_LOADS = """
import tokkit
for _ in range(2):
    print(tokkit.load(b"[UNK]\\n[CLS]\\n[SEP]\\na\\n", engine={engine!r}).encode("a"))
"""


def python(program):
    command = [sys.executable, "-P", "-W", "always", "-c", program]
    return subprocess.run(command, input="", capture_output=True, text=True, check=False)


def test_a_missing_kernel_is_warned_of_once_with_the_remedy():
    finished = python(WITHOUT_KERNEL + TWO_LOADS.format(engine="auto"))
    assert finished.stdout == "[1, 3, 2]\n" * 2
    assert finished.stderr.count("TokkitWarning: tokkit was installed without") == 1
    assert how_to_get_kernel() in finished.stderr


def test_asking_for_the_python_engine_needs_no_kernel_and_gets_no_warning():
    finished = python(WITHOUT_KERNEL + TWO_LOADS.format(engine="python"))
    assert (finished.stdout, finished.stderr) == ("[1, 3, 2]\n" * 2, "")


@pytest.mark.parametrize(
    ("platform", "words"), [("win32", "MinGW-w64"), ("darwin", "xcode-select"), ("linux", "GCC")]
)
def test_the_remedy_names_a_compiler_for_the_system(platform, words, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert words in how_to_get_kernel()


def test_neither_the_kernel_nor_a_dependency_turns_the_gil_on():
    imports = "import sys, _tokkit_kernel, gguf, jinja2, msgspec, numpy, regex, tokkit.cli\n"
    finished = python(imports + "print(getattr(sys, '_is_gil_enabled', lambda: True)())")
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert (finished.stdout, finished.stderr) == (f"{has_gil}\n", "")
