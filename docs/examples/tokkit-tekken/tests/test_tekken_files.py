"""Files of other versions, saved in other ways, or damaged."""

import json
from importlib.resources import files

import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

import tokkit

TEXT = "The café is in the north."


@pytest.fixture(scope="module")
def ranks():
    return json.loads((files("mistral_common") / "data/tekken_240718.json").read_bytes())


@pytest.fixture
def small(ranks):
    sizes = {"default_vocab_size": 1030, "default_num_special_tokens": 30}
    return {"config": ranks["config"] | sizes, "vocab": ranks["vocab"][:1000]}


def saved(folder, data):
    path = folder / "tekken.json"
    path.write_text(json.dumps(data))
    return path


def test_a_later_version_lists_its_own_control_tokens(small, tmp_path):
    names = ["<unk>", "<pad>", "<s>", "</s>", "[THINK]"]
    small["config"]["version"] = "v13"
    small["special_tokens"] = [
        {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)
    ]
    mistral, tok = Tekkenizer.from_file(saved(tmp_path, small)), tokkit.load(tmp_path)
    assert tok.encode(TEXT, add_eos=True) == mistral.encode(TEXT, bos=True, eos=True)
    assert [tok.decode([id_]) for id_ in range(tok.vocab_size)] == mistral.vocab()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_have_saved_it(small, tmp_path, encoding):
    expected = Tekkenizer.from_file(saved(tmp_path, small)).encode(TEXT, bos=True, eos=False)
    data = json.dumps(small, indent=2).replace("\n", "\r\n").encode(encoding)
    assert tokkit.load(data).encode(TEXT) == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"version": "v13"}, "does not list its special_tokens"),
        ({"default_vocab_size": 1031}, "sizes do not fit"),
        ({"default_vocab_size": 10**12 + 9, "default_num_special_tokens": 10**12}, "sizes do not"),
    ],
)
def test_a_wrong_config_is_refused(small, tmp_path, config, message):
    small["config"] |= config
    with pytest.raises(tokkit.TokkitError, match=rf"tekken\.json: .*{message}"):
        tokkit.load(saved(tmp_path, small))


def test_half_a_file_is_refused(small):
    with pytest.raises(tokkit.TokkitError, match="Check the file"):
        tokkit.load(json.dumps(small).encode()[:9000])
