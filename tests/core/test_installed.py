"""Entry points are found as `importlib.metadata` finds them."""

import os.path
import shutil
from importlib import metadata

import pytest

from tokkit.registry.installed import EntryPoint, entry_points

POINTS = """
[console_scripts]
other = tokkit:main

[tokkit]
# A comment.
plain=os.path
 deep = os : path.join [extra]
[tokkit.more]
another = os
"""


def install(record, name, version, file="METADATA"):
    record.mkdir(parents=True)
    (record / file).write_text(
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n\nName: x"
    )
    (record / "entry_points.txt").write_text(POINTS)


@pytest.mark.parametrize("zipped", [False, True])
def test_finds_what_importlib_finds(tmp_path, monkeypatch, zipped):
    install(tmp_path / "late/Acme.Moss-1.0.dist-info", "Acme.Moss", "1.0")
    install(tmp_path / "late/fern.egg-info", "fern", "3", file="PKG-INFO")
    install(tmp_path / "early/acme_moss-2.0.dist-info", "acme-moss", "2.0")
    early = tmp_path / "early"
    monkeypatch.syspath_prepend(tmp_path / "late")
    monkeypatch.syspath_prepend(shutil.make_archive(early, "zip", early) if zipped else early)

    found = entry_points.__wrapped__()

    expected = metadata.entry_points(group="tokkit")
    assert sorted(found) == sorted((p.name, p.value, p.dist.name, p.dist.version) for p in expected)
    assert [p.version for p in found if p.name == "deep"] == ["2.0", "3"]


@pytest.mark.parametrize(
    ("value", "target"), [("os.path", os.path), ("os : path.join [extra]", os.path.join)]
)
def test_loads_a_module_or_an_attribute(value, target):
    assert EntryPoint("name", value, None, None).load() is target
