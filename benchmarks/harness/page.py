"""The measured parts of docs/performance.md, which stand between markers in its prose."""

import re

from harness import chart, tables
from harness.rows import CORPORA

CHART = "images/performance.svg"


def write(results, docs):
    """Fill the page in and draw its chart. The figures of a page all come from one run."""
    if not results.whole or results.faults():
        raise ValueError("the page takes only a whole run, in which tokkit's ids were right")
    path = docs / "performance.md"
    text = path.read_text(encoding="utf-8")
    for name, content in _sections(results).items():
        marked = re.search(f"<!-- {name} -->\n(.*)<!-- /{name} -->", text, re.DOTALL)
        if not marked:
            raise ValueError(f"{path} has lost its <!-- {name} --> markers")
        text = f"{text[: marked.start(1)]}\n{content}\n\n{text[marked.end(1) :]}"
    (docs / CHART).write_text(chart.draw(results), encoding="utf-8")
    path.write_text(text, encoding="utf-8")


def _sections(results):
    setting = results.setting
    sizes = ", ".join(
        f"{CORPORA[name]} {size:.0f} MB" for name, size in setting["megabytes"].items()
    )
    summary = [
        f"Measured on {setting['machine']}, as the best of {setting['repeats']}."
        f" Corpora{', given with `--corpus`' * setting['own_corpus']}: {sizes}.",
        f"![Bulk encoding by tokkit and by the fastest peer, for each vocabulary]({CHART})",
        tables.verdict(results),
        tables.ratios(results),
    ]
    failures = sorted(
        {f"- {tool} failed in a run on {name}." for name, tool, _ in results.failures}
    )
    return {
        "ratios": "\n\n".join(summary),
        "figures": "\n\n".join([tables.details(results), *failures]),
        "agreement": tables.agreement(results),
    }
