"""Bulk encoding as an SVG: a panel for each vocabulary, a pair of bars for each corpus."""

from html import escape

from harness.rows import CORPORA, ROWS, VOCABULARIES
from harness.tables import number, ratio

_LABELS = CORPORA | {"english-2": "English ×2"}
_PANEL_WIDTH, _PANEL_HEIGHT, _TOP = 420, 216, 56
_BARS_AT, _LONGEST_BAR, _BAR_HEIGHT, _PAIR_HEIGHT = 96, 176, 13, 35

# A page's theme need not be the system's, so the chart brings its own background.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --paper: #161b22; --ink: #e6edf3; --faint: #9ea7b3; --ours: #58a6ff; --theirs: #6e7681 }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
.heading { font-size: 15px; font-weight: 600 }
.strong { font-weight: 600 }
.faint { fill: var(--faint) }
.paper { fill: var(--paper) }
.ours { fill: var(--ours) }
.theirs { fill: var(--theirs) }
"""


def draw(results):
    width, height = 2 * _PANEL_WIDTH, _TOP + (len(VOCABULARIES) + 1) // 2 * _PANEL_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        f"<title>Bulk encoding in MB/s</title><style>{_STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
        _text(16, 26, "Bulk encoding in MB/s: tokkit and the fastest peer", "heading"),
        _text(16, 44, "One thread, or two where marked ×2. Each panel has its own scale.", "faint"),
    ]
    for index, vocabulary in enumerate(VOCABULARIES):
        x, y = index % 2 * _PANEL_WIDTH, _TOP + index // 2 * _PANEL_HEIGHT
        parts += [f'<g transform="translate({x} {y})">', *_panel(results, vocabulary), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(results, vocabulary):
    cells = [cell for row in _LABELS if (cell := results.cell(vocabulary, row))]
    lowest = min((cost for cell in cells for cost in (cell.cost, cell.rival_cost)), default=0)
    yield _text(16, 22, VOCABULARIES[vocabulary], "heading")
    for index, cell in enumerate(cells):
        y = 34 + index * _PAIR_HEIGHT
        yield _text(16, y + 18, _LABELS[cell.row])
        bars = (
            (y, cell.cost, "ours", f"tokkit, {ratio(cell.ratio)}", "strong"),
            (y + _BAR_HEIGHT + 1, cell.rival_cost, "theirs", cell.rival, "faint"),
        )
        for top, cost, fill, label, style in bars:
            length = round(_LONGEST_BAR * lowest / cost, 1)
            yield (
                f'<rect class="{fill}" x="{_BARS_AT}" y="{top}"'
                f' width="{length}" height="{_BAR_HEIGHT}" rx="2"/>'
            )
            speed = number(ROWS[cell.row].figure(cost))
            yield _text(_BARS_AT + length + 5, top + 11, f"{speed} {label}", style)


def _text(x, y, content, style=""):
    return f'<text class="{style}" x="{x:g}" y="{y:g}">{escape(content)}</text>'
