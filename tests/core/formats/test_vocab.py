"""vocab.json with merges.txt, vocab.txt, and the same as lists in memory."""

import json
import shutil

import pytest

import tokkit
from support import assets, texts
from support.hf_reference import TINY_PIECES, reference


@pytest.mark.parametrize(
    ("repository", "format"),
    [
        ("openai-community/gpt2", "vocab.json"),
        ("FacebookAI/roberta-base", "vocab.json"),
        ("google-bert/bert-base-uncased", "vocab.txt"),
        ("google-bert/bert-base-cased", "vocab.txt"),
        ("sentence-transformers/all-mpnet-base-v2", "vocab.txt"),
    ],
)
def test_a_vocabulary_named_in_its_folder_gives_the_ids_of_its_tokenizer_json(
    repository, format, engine
):
    tok, ref = tokkit.load(assets.hub(repository) / format, engine=engine), reference(repository)
    assert tok.spec.format == format
    for text in texts.AWKWARD:
        assert tok.encode(text) == ref.encode(text), text


def test_tokens_beyond_vocab_json_come_from_added_tokens_json(tmp_path):
    for name in ("vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"):
        shutil.copy(assets.hub("openai/whisper-tiny") / name, tmp_path)
    tok, ref = tokkit.load(tmp_path), reference("openai/whisper-tiny")
    text = "<|startoftranscript|><|de|><|0.02|> Guten Tag<|endoftext|>"
    for parse in (False, True):
        expected = ref.encode(text, parse_special=parse, add_special_tokens=False)
        assert tok.encode(text, parse_special=parse) == expected


def test_merges_need_no_header_and_may_begin_with_a_hash(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"#": 0, "a": 1, "##": 2, "model": 3}))
    (tmp_path / "merges.txt").write_text("# #\n")
    assert tokkit.load(tmp_path).encode("###") == [2, 0]


def test_a_line_of_vocab_txt_ends_only_at_a_newline():
    tok = tokkit.load("[UNK]\n\u2028\n\x1c\n\na \n##b".encode())
    assert tok.encode("ab") == [4, 5]


def test_pieces_and_merges_in_memory_make_a_byte_level_bpe(engine):
    lists = tokkit.Source(pieces=TINY_PIECES, merges=[("a", "b"), ("Ġ", "ab")])
    tok = tokkit.load(lists, special_tokens={"<end>": 259}, engine=engine)
    assert tok.encode("ab ab<end>", parse_special=True) == [256, 257, 259]


def test_pieces_alone_make_a_wordpiece(engine):
    tok = tokkit.load(tokkit.Source(pieces=["[UNK]", "[CLS]", "[SEP]", "a", "##b"]), engine=engine)
    assert tok.encode("ab c") == [1, 3, 4, 0, 2]


@pytest.mark.parametrize(
    ("vocabulary", "merges", "message"),
    [
        ({"a": 0, "b": 1}, None, r"vocab\.json: .* needs its merges\.txt"),
        ({"a": 0, "b": 1}, "", r"merges\.txt: the file is empty"),
        ({"a": 0, "b": 1}, "a b c", r"merges\.txt: merge 1, 'a b c'"),
        ({"a": 0, "b": 1}, "version https://git-lfs.github.com/spec/v1", r"merges\.txt: .*LFS"),
        ({"a": 0, "b": 1}, "a z", r"vocab\.json: .*'z'"),
        ({"a": 0, "b": 0}, "a b", "both have the id 0"),
        ({"a": 0, "b": -1}, "a b", "the id -1 of 'b'"),
        ({**{str(n): n for n in range(30)}, "b": "7"}, "a b", "the id of 'b'"),
    ],
)
def test_a_wrong_vocabulary_or_merge_is_named(tmp_path, vocabulary, merges, message):
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    if merges is not None:
        (tmp_path / "merges.txt").write_text(merges)
    with pytest.raises(tokkit.TokkitError, match=message):
        tokkit.load(tmp_path)
