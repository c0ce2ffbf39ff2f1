"""Draw the README's picture, docs/images/show.svg, from the real output of `tokkit show`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

MODEL, TEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", "Hello, wörld! Tokenizers count 123 🪁"
TARGET = Path(__file__).parents[1] / "docs/images/show.svg"
COLUMNS, CELL, ROW, MARGIN = 92, 9, 24, 20
GROUND, BRIGHT, DIM = "#1c1f26", "#e6e6e6", "#9aa3b2"
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def terminal_rows() -> list[Text]:
    command = [sys.executable, "-m", "tokkit", "show", MODEL, TEXT, "--color", "always"]
    environment = os.environ | {"COLUMNS": str(COLUMNS)}
    printed = subprocess.check_output(command, env=environment, encoding="utf-8")
    prompt = Text(f'$ tokkit show {MODEL} "{TEXT}"')
    return [prompt, Text(), *map(Text.from_ansi, printed.splitlines())]


def elements(row: Text, top: int) -> Iterator[str]:
    """Each run is stretched to its cells, so that ids stay under their tokens in any font."""
    left = MARGIN
    for text, style, _ in row.render(Console()):
        width = cell_len(text) * CELL
        ink = DIM if style and style.dim else BRIGHT
        if style and style.color and style.bgcolor:
            ink, fill = style.color.get_truecolor().hex, style.bgcolor.get_truecolor().hex
            box = f'x="{left - 2}" y="{top}" width="{width + 4}" height="{ROW - 2}"'
            yield f'<rect {box} rx="3" fill="{fill}"/>'
        if text.strip():
            place = f'x="{left}" y="{top + 16}" textLength="{width}"'
            yield f'<text {place} fill="{ink}" xml:space="preserve">{escape(text)}</text>'
        left += width


def main() -> None:
    rows = terminal_rows()
    width, height = COLUMNS * CELL + 2 * MARGIN, len(rows) * ROW + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="{FONTS}" font-size="15" role="img">',
        "<title>tokkit show draws each token in a colour, with its id below</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{GROUND}"/>',
        *(each for index, row in enumerate(rows) for each in elements(row, MARGIN + index * ROW)),
        "</svg>\n",
    ]
    TARGET.parent.mkdir(parents=True, exist_ok=True)
    TARGET.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
