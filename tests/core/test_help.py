"""`help()` shows what each field means."""

import pydoc

import pytest

import tokkit
from tokkit.spec import PythonModel, ScoredBPE
from tokkit.testing import check_contract
from tokkit_plugins.toolkit.gguf_bpe import PreTokenizer


@pytest.mark.parametrize(
    ("cls", "words"),
    [
        (tokkit.Format, "A kind of file"),
        (tokkit.Format, "The file names to look for"),
        (tokkit.Spec, "The ids that end generation"),
        (ScoredBPE, "A run of unknown characters is one unknown token"),
        (PythonModel, "Takes the word and the vocabulary"),
        (PythonModel, "It must be pure"),
        (PreTokenizer, "A run of newlines"),
    ],
)
def test_help_has_the_documentation_of_own_and_inherited_fields(cls, words):
    assert words in pydoc.render_doc(cls)


def test_a_class_without_source_keeps_its_docstring():
    assert type("Mine", (tokkit.Claim,), {"__doc__": "Mine."}).__doc__.startswith("Mine.")


def test_the_help_of_check_contract_does_not_spell_out_its_texts():
    assert "quick brown fox" not in pydoc.render_doc(check_contract)
