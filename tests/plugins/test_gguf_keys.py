"""The keys and token texts that change what llama.cpp does, each tried against it."""

import pytest

import tokkit
from support import assets, comparison, pre_names, references
from support.references import gguf_keys, unpack
from support.texts import AWKWARD

TEXTS = [
    *AWKWARD,
    *comparison.generated(100),
    " ",
    "   ",
    "  a  b ",
    "▁ ▁",
    "\x01",
    "Crème Ｂrûlée",
]


def prefixed(changes):
    return {
        key if key.startswith("general.") else f"tokenizer.ggml.{key}": value
        for key, value in changes.items()
    }


def trimmed(name, size, added=()):
    """A vocabulary's keys with only its first pieces, and then `added`: texts and their types."""
    keys = dict(gguf_keys(assets.gguf(name)))
    added = dict(added)
    more = {"tokens": added, "token_type": added.values(), "scores": [0.0] * len(added)}
    for key, values in prefixed(more).items():
        if key in keys:
            keys[key] = [*unpack(keys[key])[:size], *values]
    return keys


@pytest.fixture(scope="module")
def small():
    user_defined = {"ab": 4, "bcd": 4, "<ｘ>": 4, "<|ctl|>": 3, "<pad1>": 5, "": 1}
    return {
        "llama": trimmed("llama-spm", 300, {"▁": 1, "a": 1} | user_defined),
        "t5": trimmed("nomic-bert-moe", 900, {"<ｘ>": 4, "<mask>": 3}),
        "bert": gguf_keys(assets.gguf("bert-bge")),
    }


def both(keys, changes, tmp_path, **options):
    path = tmp_path / "changed.gguf"
    path.write_bytes(references.gguf_bytes(keys | prefixed(changes)))
    return tokkit.load(path, **options), references.LlamaCpp(path)


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("llama", {}),
        ("llama", {"add_space_prefix": False, "add_bos_token": False, "add_eos_token": True}),
        ("llama", {"scores": None, "token_type": None}),
        ("llama", {"bos_token_id": 10**6, "eos_token_id": None, "eot_token_id": 7}),
        ("t5", {}),
        ("t5", {"remove_extra_whitespaces": False}),
        ("t5", {"add_space_prefix": None, "add_bos_token": None, "add_eos_token": None}),
        ("t5", {"remove_extra_whitespaces": None, "add_space_prefix": False}),
        ("t5", {"precompiled_charsmap": None, "normalizer.nfc": True}),
        ("bert", {"normalizer.lowercase": False, "add_bos_token": False}),
        ("bert", {"normalizer.strip_accents": False}),
        ("bert", {"normalizer.lowercase": False, "normalizer.strip_accents": True}),
    ],
    ids=str,
)
def test_a_key_means_what_it_means_to_llama_cpp(small, model, changes, tmp_path, engine):
    tokenizer, reference = both(small[model], changes, tmp_path, engine=engine)
    texts = [*TEXTS, "abcd ab", "a<ｘ> <ｘy", "a <mask> b<|ctl|> a"]
    assert not comparison.mismatches(tokenizer, reference, texts)
    assert not comparison.mismatches(tokenizer, reference, texts[-3:], parse_special=True)
    assert tokenizer.encode("a b") == reference.encode("a b", add_special=True)
    assert tokenizer.stop_ids == reference.stop_ids()
    for id_ in range(reference.size - 6, reference.size):
        assert tokenizer.token_bytes(id_) == reference.token_bytes(id_)


@pytest.mark.parametrize(
    "added",
    [
        {"<|im_end|>": 1, "<|fim_pad|>": 1, "<|file_sep|>": 4, "<PRE>": 1, "[e~[": 5},
        {"<|end|>": 3, "<|return|>": 3, "<|call|>": 3, "<|channel|>": 3, "<|start|>": 1},
        {"<|end|>": 3, "<|flush|>": 1, "<|calls|>": 1},
        {"<|end|>": 3, "<|call|>": 3},
        {"<|tool_response>": 4, "<turn|>": 1},
        {'<rfl:parameter name="': 4},
    ],
    ids=str,
)
def test_tokens_are_recognised_by_their_text(added, tmp_path):
    tokenizer, reference = both(trimmed("llama-spm", 300, added), {}, tmp_path)
    text = " ".join([*added, "</s>"])
    assert tokenizer.stop_ids == reference.stop_ids()
    for parse_special in (False, True):
        assert not comparison.mismatches(tokenizer, reference, [text], parse_special=parse_special)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gpt-2", {"general.name": "Tiny Modern-BERT"}),
        ("qwen2", {"normalizer.nfc": True, "add_bos_token": True, "add_eos_token": True}),
        ("gemma4", {"add_bos_token": False}),
        ("sarvam-moe", {"metaspace.prepend_scheme": "first"}),
        ("mmbert", {"metaspace.prepend_scheme": "first"}),
        ("whitespace", {"normalizer.lowercase": True}),
        ("kimi-k2", {"merges": None}),
    ],
    ids=str,
)
def test_a_key_of_a_bpe_means_what_it_means_to_llama_cpp(name, changes, tmp_path, engine):
    path = pre_names.write(name, tmp_path / "changed.gguf", prefixed(changes))
    tokenizer, reference = tokkit.load(path, engine=engine), references.LlamaCpp(path)
    texts = [*comparison.generated(100, *pre_names.ADDED), "e\u0301"]
    assert not comparison.mismatches(tokenizer, reference, texts, parse_special=True)
    assert tokenizer.encode("a b") == reference.encode("a b", add_special=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"merges": None}, "no tokenizer.ggml.merges"),
        ({"pre": 7}, "tokenizer.ggml.pre should be of type str"),
        ({"add_bos_token": "yes"}, "add_bos_token should be of type bool"),
        ({"bos_token_id": [1]}, "bos_token_id should be of type int"),
        ({"metaspace.prepend_scheme": "always"}, "prepend_scheme is 'always'"),
        ({"model": "kestrel"}, "kestrel"),
    ],
    ids=str,
)
def test_what_cannot_be_followed_is_refused_by_name(changes, message, tmp_path):
    path = pre_names.write("gpt-2", tmp_path / "odd.gguf", prefixed(changes))
    with pytest.raises(tokkit.TokkitError, match=f"odd.gguf.*{message}"):
        tokkit.load(path)


def test_a_repeated_piece_decodes_under_each_id_and_encodes_to_the_last(engine):
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab", "ab"], "merges": ["a b"]}
    tokenizer = tokkit.load(references.gguf_bytes(prefixed(keys)), engine=engine)
    assert tokenizer.encode("ab") == [3]
    assert tokenizer.decode([0, 1, 2, 3]) == "ababab"


def test_without_byte_pieces_an_unknown_character_is_the_unknown_token(engine):
    keys = {"model": "llama", "tokens": ["<unk>", "<s>", "</s>", "▁", "a"]}
    tokenizer = tokkit.load(references.gguf_bytes(prefixed(keys)), engine=engine)
    assert tokenizer.encode("aéa") == [1, 3, 4, 0, 4]


def test_named_chat_templates_are_kept():
    keys = gguf_keys(assets.gguf("command-r"))
    spec = tokkit.load(assets.gguf("command-r")).spec
    suffixes = {"default": "", "tool_use": ".tool_use", "rag": ".rag"}
    assert spec.chat_templates == {
        name: unpack(keys[f"tokenizer.chat_template{suffix}"]) for name, suffix in suffixes.items()
    }
    assert "file's tokenizer.ggml.add_bos_token" in spec.origins["add_bos"]
    assert spec.metadata["gguf"]["pre"] == "command-r"
