from importlib.resources import files

import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

import tokkit
from tokkit.testing import TEXTS, check_contract


@pytest.mark.parametrize("name", ["tekken_240718.json", "tekken_240911.json"])
def test_it_is_equal_to_mistral_common(name):
    path = files("mistral_common") / "data" / name
    tok, mistral = tokkit.load(path), Tekkenizer.from_file(path)
    check_contract(
        tok,
        reference=lambda text: mistral.encode(text, bos=False, eos=False),
        texts=[*TEXTS, "<s>[INST] Control tokens stay text. [/INST]"],
    )
    assert tok.encode("Hi", add_eos=True) == mistral.encode("Hi", bos=True, eos=True)
    assert (tok.pad_id, tok.unk_id) == (mistral.pad_id, mistral.unk_id)
    assert [tok.decode([id_]) for id_ in range(tok.vocab_size)] == mistral.vocab()
