"""The package that `tokkit plugins new` writes: a working plugin for a small made-up format."""

import re
from pathlib import Path
from string import Template

from tokkit.errors import TokkitError
from tokkit.formats import FORMATS
from tokkit.registry import Registry

_TEMPLATES = Path(__file__).with_name("new_plugin_files")
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "plugin.py": "$module.py",
    "test.py": "tests/test_$identifier.py",
    "sample": "tests/sample.$name",
}
"""Each template, without its `.in`, and its path in the new package."""


def write_package(given: str, parent: Path) -> Path:
    """Write the folder `tokkit-NAME` in `parent`, and give its path."""
    name = re.sub(r"[-_.]+", "-", given.lower()).removeprefix("tokkit-")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise TokkitError(f"{given!r} cannot name a package. Use ASCII letters, digits and `-`.")
    registry = Registry(FORMATS)
    taken = [plugin.name for plugin in registry.plugins]
    taken += [each.name for each in registry.formats] + [each.name for each in registry.families]
    if name in (*taken, "plugins", "adapters"):  # tokkit_plugins and tokkit_adapters are modules.
        raise TokkitError(f"the name {name!r} is in use. Choose another.")
    folder = parent / f"tokkit-{name}"
    if folder.exists():
        raise TokkitError(f"{folder} exists. Remove it, or choose another name.")

    identifier = name.replace("-", "_")
    words = {"name": name, "identifier": identifier, "module": f"tokkit_{identifier}"}
    (folder / "tests").mkdir(parents=True)
    for template, path in _FILES.items():
        text = (_TEMPLATES / f"{template}.in").read_text("utf-8")
        target = folder / Template(path).substitute(words)
        target.write_text(Template(text).substitute(words), encoding="utf-8")
    return folder
