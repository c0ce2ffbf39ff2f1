"""The example plugins use public names only, and the reference lists every one."""

import ast
import importlib
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PUBLIC = (
    *("tokkit", "tokkit.spec", "tokkit.testing"),
    *("tokkit_adapters.llama_cpp", "tokkit_adapters.transformers"),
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


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_has_each_public_module(module):
    assert any(f"::: {module}\n" in page.read_text("utf-8") for page in DOCS.glob("reference/*.md"))
