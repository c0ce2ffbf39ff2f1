"""The examples of a Markdown page. As a program, runs them and saves what each printed."""

import importlib
import json
import re
import subprocess
import sys
import textwrap
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from types import ModuleType

_FENCE = re.compile(r"^( *)(`{3,}) *(\w*)([^\n]*)\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:[^\n]*\\\n)*[^\n]*)\n(.*?)(?=^\$ |\Z)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    title: str | None
    """The file that it quotes. Such a block is compared with that file, and not run."""
    text: str


@dataclass(frozen=True)
class Example:
    line: int
    language: str
    code: str
    output: str


def blocks(page):
    for match in _FENCE.finditer(page):
        title = re.search(r'title="(.+?)"', match[4])
        line = page.count("\n", 0, match.start()) + 1
        yield Block(line, match[3], title and title[1], textwrap.dedent(match[5]))


def examples(page):
    """Each python block with the text block after it, and each command with the lines below it."""
    found = list(blocks(page))
    for block, after in zip(found, [*found[1:], None], strict=False):
        if block.language == "python" and not block.title:
            output = after.text if after and after.language == "text" else ""
            yield Example(block.line, "python", block.text, output)
        elif block.language == "console":
            if not block.text.startswith("$ "):
                raise ValueError(f"the console block on line {block.line} must begin with '$ '")
            for match in _COMMAND.finditer(block.text):
                line = block.line + 1 + block.text.count("\n", 0, match.start())
                yield Example(line, "console", match[1], match[2])


def _run_python(example, name, namespace):
    code = compile("\n" * example.line + example.code, name, "exec")
    with redirect_stdout(StringIO()) as printed:
        try:
            exec(code, namespace)
        except Exception:
            print(traceback.format_exc())
    return printed.getvalue()


def _run_command(example):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["bash", "-c", example.code], check=False, **streams)
    importlib.invalidate_caches()  # It may have installed a package.
    silent_failure = f"exit status {done.returncode}" if done.returncode else ""
    return done.stdout.decode(errors="replace") or silent_failure


def main(page, results):
    # As at an interactive prompt: what a page defines can be pickled.
    session = sys.modules["__main__"] = ModuleType("__main__")
    outputs = [
        _run_python(each, page, vars(session)) if each.language == "python" else _run_command(each)
        for each in examples(Path(page).read_text(encoding="utf-8"))
    ]
    Path(results).write_text(json.dumps(outputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
