"""transformers' own `TokenizerTesterMixin`, from the source package of the installed version."""

import importlib
import sys
import types
import unittest
from unittest import mock

import transformers

from support import assets
from support.sampling import TEST_ALL
from tokkit_adapters.transformers import TokkitTokenizer

EXCLUDED = {
    "test_integration_from_extractor": "It calls a model class's `vocab=` and `merges=` keywords.",
    "test_chat_template_save_loading": "It reads `.tokenizer`, which only a processor has.",
    "test_local_files_only": "It calls AutoTokenizer alone. test_sources.py has this keyword.",
}
SLOW = (
    "test_internal_consistency",
    "test_maximum_encoding_length_pair_input",
    "test_maximum_encoding_length_single_input",
)
"""These decode the whole vocabulary token by token, so only `make test-all` runs them."""


def _common_tests():
    """Its package is called `tests`, as ours is, and so is imported under another name."""
    folder = assets.package("transformers", transformers.__version__, source=True) / "tests"
    package = sys.modules["transformers_tests"] = types.ModuleType("transformers_tests")
    package.__path__ = [str(folder)]
    # The tests that it marks as slow are quick here, so they run too.
    with mock.patch("transformers.testing_utils.slow", lambda test: test):
        return importlib.import_module("transformers_tests.test_tokenization_common")


COMMON = _common_tests()


class TestTokenizerTesterMixin(COMMON.TokenizerTesterMixin, unittest.TestCase):
    tokenizer_class = TokkitTokenizer

    @classmethod
    def setUpClass(cls):
        cls.from_pretrained_id = str(assets.hub("google-bert/bert-base-uncased"))
        # The source package leaves out a sample text, which the mixin reads and never uses.
        with mock.patch.object(COMMON, "open", mock.mock_open(read_data=""), create=True):
            super().setUpClass()
        stock = transformers.AutoTokenizer.from_pretrained(cls.tmpdirname)
        text = cls.integration_test_input_string
        cls.integration_expected_tokens = stock.tokenize(text)
        cls.integration_expected_token_ids = ids = stock.encode(text, add_special_tokens=False)
        cls.integration_expected_decoded_text = stock.decode(ids)


for _name in EXCLUDED if TEST_ALL else (*EXCLUDED, *SLOW):
    assert hasattr(TestTokenizerTesterMixin, _name), f"{_name} needs no exclusion any more"
    setattr(TestTokenizerTesterMixin, _name, None)
