"""The example plugins use public names only, and the reference lists every one."""

import ast
import importlib
from pathlib import Path

import pytest

from tokkit_plugins import toolkit

DOCS = Path(__file__).parents[2] / "docs"
PUBLIC = (
    *("tokkit", "tokkit.spec", "tokkit.testing"),
    *("tokkit_adapters.llama_cpp", "tokkit_adapters.transformers"),
    *("tokkit_plugins.toolkit", *(f"tokkit_plugins.toolkit.{name}" for name in toolkit.__all__)),
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize("path", sorted(DOCS.glob("examples/**/*.py")), ids=lambda path: path.name)
def test_an_example_imports_only_public_names(path):
    ours = [(module, name) for module, name in imports(path) if module.startswith("tokkit")]
    assert ours
    for module, name in ours:
        assert module in PUBLIC
        # The adapters take seconds to import, and their top level holds nothing private.
        if name and "adapters" not in module:
            assert name in importlib.import_module(module).__all__


def test_the_built_in_plugins_use_only_the_toolkits_public_names():
    folder = Path(toolkit.__file__).parent
    for path in set(folder.parent.rglob("*.py")) - set(folder.glob("*.py")):
        used = [(module, name) for module, name in imports(path) if ".toolkit" in module]
        modules = {name for module, name in used if module == toolkit.__name__}
        used += [
            (f"{toolkit.__name__}.{node.value.id}", node.attr)
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules
        ]
        for module, name in used:
            assert name in importlib.import_module(module).__all__, path


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_has_each_public_module(module):
    assert any(f"::: {module}\n" in page.read_text("utf-8") for page in DOCS.glob("reference/*.md"))
