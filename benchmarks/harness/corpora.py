"""Four corpora of real text, built from Debian 12's packages: JSON Lines of `{"text": ...}`."""

import gzip
import html
import json
import re
import shutil
import subprocess
import zlib
from itertools import chain

from support import assets

DOCUMENT_LENGTH = 8_000
MOST_BYTES = 41_000_000

_PACKAGES = (
    *("debian-handbook", "dict-gcide", "golang-1.19-src"),
    *("libpython3.11-stdlib", "linux-doc-6.1", "manpages-ja"),
)
_EAST_ASIAN = re.compile(r"[\u3041-\u30ff\u4e00-\u9fff\uac00-\ud7a3]+")
_ADVICE = (
    "The corpora come from Debian 12's packages, through apt-get and dpkg-deb. On Debian 12, run "
    "`apt-get update` first. Elsewhere, use a debian:12 container, or bring your own text: "
    "make bench BENCH='--corpus DIR', where DIR holds english.jsonl and any of code.jsonl, "
    'multilingual.jsonl and cjk.jsonl, with one {"text": ...} on each line.'
)


def built():
    """The folder with the corpora. The first call downloads and builds them."""
    return assets.cached("bench-corpora", _build)


def _build(target):
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SystemExit(_ADVICE)
    root = target.with_name("packages")
    root.mkdir()
    if subprocess.run(["apt-get", "-qq", "download", *_PACKAGES], cwd=root).returncode:
        raise SystemExit(_ADVICE)
    for archive in root.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)
    target.mkdir()
    for name, passages in _sources(root / "usr").items():
        with (target / f"{name}.jsonl").open("w", encoding="utf-8") as out:
            for text in documents(passages):
                print(json.dumps({"text": text}, ensure_ascii=False), file=out)


def documents(passages):
    """Passages joined into documents and mixed, with no long passage twice."""
    joined, seen = [""], set()
    for passage in passages:
        if len(passage) <= 40 or passage not in seen:
            seen.add(passage)
            if len(joined[-1]) >= DOCUMENT_LENGTH:
                joined.append("")
            joined[-1] += passage
    room = MOST_BYTES
    for text in sorted(joined, key=lambda text: zlib.crc32(text.encode())):
        room -= len(text.encode())
        if room < 0:
            return
        yield text


def _sources(usr):
    kernel = sorted(usr.glob("share/doc/linux-doc-6.1/Documentation/**/*.rst.gz"))
    translated = {path for path in kernel if "translations" in path.parts}
    handbook = sorted(usr.glob("share/doc/debian-handbook/html/*/*.html"))
    asian = {path for path in handbook if path.parent.name[:2] in ("ja", "ko", "zh")}
    programs = sorted([*usr.glob("lib/python3.11/**/*.py"), *usr.glob("share/go-1.19/**/*.go")])
    manuals = _contents(sorted(usr.glob("share/man/ja/man*/*.gz")))
    east_asian = chain(
        _html_paragraphs(sorted(asian)),
        _paragraphs(sorted(translated)),
        (line for manual in manuals for line in manual.splitlines(keepends=True)),
    )
    return {
        "english": chain(
            _paragraphs(path for path in kernel if path not in translated),
            map(_unwrapped, _paragraphs([usr / "share/dictd/gcide.dict.dz"])),
        ),
        # Larger files are mostly generated tables.
        "code": _paragraphs(p for p in programs if p.is_file() and p.stat().st_size < 100_000),
        "multilingual": _html_paragraphs(path for path in handbook if path not in asian),
        "cjk": (p for p in east_asian if len(_EAST_ASIAN.sub("", p)) < len(p) * 2 / 3),
    }


def _contents(paths):
    for path in paths:
        if path.is_file():
            opener = gzip.open if path.suffix in (".gz", ".dz") else open
            with opener(path, "rt", encoding="utf-8", errors="ignore") as stream:
                yield stream.read()


def _paragraphs(paths):
    return (f"{part}\n\n" for text in _contents(paths) for part in text.split("\n\n"))


def _html_paragraphs(paths):
    for page in _contents(paths):
        for opened in page.split('<div class="para">')[1:]:
            yield _unwrapped(html.unescape(re.sub("<[^>]*>", "", opened.partition("</div>")[0])))


def _unwrapped(paragraph):
    return " ".join(paragraph.split()) + "\n\n"
