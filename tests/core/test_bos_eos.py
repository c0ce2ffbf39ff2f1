"""One BOS/EOS policy on every way of encoding, and the ids that end generation."""

import json
import shutil
from functools import cache

import pytest

import tokkit
from support import assets
from support.chats import byte_tokenizer, user
from tokkit import TokkitError, TokkitWarning

BOS, EOS, A = 256, 257, 97


@cache
def gguf(name):
    return tokkit.load(assets.gguf(name))


@pytest.mark.parametrize(
    ("policy", "text", "options", "expected"),
    [
        ({}, "a", {}, [A]),
        ({}, "a", {"add_bos": True, "add_eos": True}, [BOS, A, EOS]),
        ({"add_bos": True}, "", {}, [BOS]),
        ({"add_bos": True}, "a", {"add_bos": False}, [A]),
        ({"add_bos": True}, "a", {"add_eos": True}, [BOS, A, EOS]),
        ({"add_eos": True}, "a", {"add_eos": False}, [A]),
        ({"add_bos": True}, "<s>a", {"parse_special": True}, [BOS, A]),
        ({"add_bos": True}, "<s>a", {"parse_special": True, "add_bos": True}, [BOS, BOS, A]),
        ({"add_bos": True}, "<s>a", {"parse_special": True, "add_bos": False}, [BOS, A]),
        ({"add_bos": True}, "a<s>", {"parse_special": True}, [BOS, A, BOS]),
        ({"add_bos": True}, "<s>", {}, [BOS, *b"<s>"]),
    ],
)
def test_every_way_of_encoding_follows_the_same_policy(engine, policy, text, options, expected):
    tok = tokkit.Tokenizer(byte_tokenizer(**policy).spec, engine=engine)
    assert tok.encode(text, **options) == expected
    assert list(tok.encode_batch([text, text], **options)) == [expected, expected]
    assert list(tok.tokenize(text, **options).ids) == expected
    assert tok.count(text, **options) == len(expected)


@pytest.mark.parametrize("role", ["bos", "eos"])
def test_asking_for_a_token_that_the_model_lacks_is_an_error(role):
    with pytest.raises(TokkitError, match=f"no {role.upper()} token"):
        byte_tokenizer(**{f"{role}_id": None}).encode("a", **{f"add_{role}": True})


@pytest.mark.parametrize(
    ("policy", "pair", "expected"),
    [
        ({}, False, [("A", 0)]),
        ({"add_bos": True, "add_eos": True}, False, [(BOS, 0), ("A", 0), (EOS, 0)]),
        ({"add_eos": True}, True, [("A", 0), (EOS, 0), ("B", 1), (EOS, 1)]),
    ],
)
def test_a_host_is_told_the_slots_of_a_row(policy, pair, expected):
    slots = tokkit.frame_slots(byte_tokenizer(**policy).spec, pair=pair)
    assert [(slot.content, slot.type_id) for slot in slots] == expected


def test_the_call_beats_load_which_beats_the_file_and_each_says_so():
    path = assets.gguf("llama-spm")
    by_file, by_load = gguf("llama-spm"), tokkit.load(path, add_bos=False, add_eos=True)
    assert by_file.encode("rain") == [1, 17251]
    assert by_load.encode("rain") == [17251, 2]
    assert by_load.encode("rain", add_bos=True, add_eos=False) == [1, 17251]
    assert "load" in by_load.spec.origins["add_bos"]
    assert "add_bos_token" in by_file.spec.origins["add_bos"]


def test_the_family_decides_where_the_file_is_silent():
    assert gguf("llama-bpe").encode("fern") == [128000, 79833]
    assert gguf("llama-bpe").spec.origins["add_bos"] == "the family's default"


@pytest.mark.parametrize("name", ["llama-bpe", "llama-spm", "gemma-4"])
def test_a_text_that_starts_with_bos_gets_no_second(name):
    tok = gguf(name)
    ids = tok.encode(tok.id_to_token(tok.bos_id) + "fern", parse_special=True)
    assert (ids[0], ids.count(tok.bos_id)) == (tok.bos_id, 1)


def test_a_model_that_has_a_bos_but_uses_none_gets_none():
    tok = gguf("qwen2")
    assert tok.bos_id is not None
    assert tok.encode("fern") == [78733]
    assert tok.bos_id not in tok.encode_chat([user("fern")])


def test_an_explicit_eos_is_added_to_a_tokenizer_json():
    tok = tokkit.load(assets.hub("HuggingFaceTB/SmolLM3-3B"))
    assert tok.encode("fern", add_eos=True) == [79833, 128012]


@pytest.mark.parametrize(
    ("start", "policy", "add_bos", "expected"),
    [
        ("", True, None, [BOS]),
        ("{{ bos_token }}", True, None, [BOS]),
        ("{{ bos_token }}", True, True, [BOS]),
        (" {{ bos_token }}", True, None, [32, BOS]),
        ("{{ bos_token }}", False, None, [BOS]),
        ("", False, None, []),
        ("", False, True, [BOS]),
        ("", True, False, []),
    ],
)
def test_a_chat_has_one_bos_where_the_model_wants_one_and_no_eos(start, policy, add_bos, expected):
    tok = byte_tokenizer(add_bos=policy, add_eos=True)
    template = start + "{{ messages[0].content }}"
    assert tok.encode_chat([user("<s>")], template=template, add_bos=add_bos) == [
        *expected,
        *b"<s>",
    ]


def test_a_chat_on_the_fallback_template_starts_with_one_bos():
    with pytest.warns(TokkitWarning, match="fallback"):
        ids = gguf("llama-bpe").encode_chat([user("fern")])
    assert (ids[:3], ids.count(128000)) == ([128000, 128006, 882], 1)


def test_generation_stops_at_the_end_of_a_turn():
    tok = gguf("llama-bpe")
    generated = [79833, 128009, 79833]
    assert [tok.is_stop(id_) for id_ in generated] == [False, True, False]
    assert "".join(map(tok.stream(stop=tok.stop_ids).push, generated)) == "fern"


def test_a_folders_stop_ids_join_eos_and_the_generation_config(tmp_path):
    folder = shutil.copytree(assets.hub("HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [5, 7]}))
    assert tokkit.load(folder).stop_ids >= {2, 5, 7}
