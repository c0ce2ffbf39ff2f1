"""What appears on a Windows console, which takes characters and not bytes."""

import json
import subprocess
import sys

import pytest

from support.chats import byte_tokenizer

# Runs a command on this process's console, then saves what the screen shows.
PROGRAM = r"""
import ctypes, json, msvcrt, os, subprocess, sys
from ctypes import wintypes

code_page, result, *arguments = sys.argv[1:]
kernel32 = ctypes.WinDLL("kernel32")
assert kernel32.SetConsoleOutputCP(int(code_page))
console = os.open("CONOUT$", os.O_RDWR)
subprocess.run([sys.executable, "-P", "-m", "tokkit", *arguments], stdout=console, stderr=console)
handle = wintypes.HANDLE(msvcrt.get_osfhandle(console))
screen, count = ctypes.create_unicode_buffer(1000), wintypes.DWORD()
assert kernel32.ReadConsoleOutputCharacterW(handle, screen, 999, 0, ctypes.byref(count))
with open(result, "w") as file:
    json.dump(screen.value, file)
"""


@pytest.fixture
def screen_after(tmp_path):
    model, result = tmp_path / "tokkit.json", tmp_path / "screen.json"
    byte_tokenizer().save(model)

    def run(code_page, command, *arguments):
        subprocess.run(
            [sys.executable, "-c", PROGRAM, str(code_page), result, command, model, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sys.stderr,
            creationflags=subprocess.CREATE_NO_WINDOW,
            check=True,
        )
        return json.loads(result.read_bytes()).split()

    return run


@pytest.mark.parametrize("code_page", [437, 65001])
def test_text_appears_as_itself_in_any_code_page(screen_after, code_page):
    ids = map(str, "é Жω\x1b[2J".encode())
    assert screen_after(code_page, "decode", *ids) == ["é", "Жω\\x1b[2J"]


def test_an_error_names_a_file_in_any_script(screen_after):
    assert screen_after(437, "encode", "--file", "Жω.txt")[:3] == ["tokkit:", "error:", "Жω.txt:"]
