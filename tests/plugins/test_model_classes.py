"""A folder without a tokenizer.json has the ids of its class in transformers."""

import io
import json
import shutil
from functools import cache

import pytest
import sentencepiece
import transformers

import tokkit
from support import assets, comparison, references, vocabularies
from support.texts import AWKWARD

pytestmark = pytest.mark.filterwarnings("error::tokkit.TokkitWarning")

BERT_LIKE = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1}
BERT_CONTROLS = {"control_symbols": "[CLS],[SEP],[MASK]"}
# For each class, the file that it looks for, and how its models' control pieces were trained.
CLASSES = {
    "T5": ("spiece.model", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
    "XLMRoberta": ("sentencepiece.bpe.model", {}),
    "Camembert": ("sentencepiece.bpe.model", {}),
    "MBart": ("sentencepiece.bpe.model", {}),
    "MBart50": ("sentencepiece.bpe.model", {}),
    "Pegasus": ("spiece.model", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
    "Albert": ("spiece.model", {**BERT_LIKE, **BERT_CONTROLS}),
    "BigBird": (
        "spiece.model",
        {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, **BERT_CONTROLS},
    ),
    "XLNet": ("spiece.model", {"control_symbols": "<cls>,<sep>,<pad>,<mask>,<eod>,<eop>"}),
    "DebertaV2": (
        "spm.model",
        {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]"}
        | {"bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
    ),
}
SETTINGS = [
    ("T5", {"extra_ids": 3}),
    ("XLMRoberta", {"add_prefix_space": False}),
    ("MBart50", {"src_lang": "de_DE"}),
    ("Albert", {"keep_accents": True, "do_lower_case": False}),
    ("XLNet", {"do_lower_case": True}),
    ("DebertaV2", {"do_lower_case": True, "split_by_punct": True}),
]


@cache
def trained(name):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*comparison.real(8000), "é É ``'' ,.!\""]),
        model_writer=model,
        vocab_size=200,
        character_coverage=1.0,
        user_defined_symbols="--,(",
        minloglevel=2,
        num_threads=1,
        **CLASSES[name][1],
    )
    return model.getvalue()


def folder_of(path, name, **config):
    (path / CLASSES[name][0]).write_bytes(trained(name))
    config = {"tokenizer_class": f"{name}Tokenizer", **config}
    (path / "tokenizer_config.json").write_text(json.dumps(config))
    return path


def assert_same(tokenizer, auto):
    specials = auto.all_special_tokens[:8] + auto.all_special_tokens[-2:]
    frame = {"add_bos": tokenizer.spec.add_bos, "add_eos": tokenizer.spec.add_eos}
    for text in (*AWKWARD, *comparison.generated(100, *specials, "``", "''", "--")):
        assert tokenizer.encode(text, parse_special=True, **frame) == auto.encode(text), text
    pair, expected = tokenizer.tokenize("A b", "c"), auto("A b", "c", return_token_type_ids=True)
    assert (pair.ids, pair.type_ids) == (expected["input_ids"], expected["token_type_ids"])
    assert tokenizer.vocab_size == len(auto)
    assert (tokenizer.eos_id, tokenizer.spec.pad_id) == (auto.eos_token_id, auto.pad_token_id)


@pytest.mark.parametrize(("name", "config"), [*((name, {}) for name in CLASSES), *SETTINGS])
def test_each_row_gives_the_ids_of_its_class(tmp_path, name, config):
    folder = folder_of(tmp_path, name, **config)
    auto = getattr(transformers, f"{name}Tokenizer").from_pretrained(folder)
    assert_same(tokkit.load(folder), auto)


def test_t5s_sentinels_count_down_from_the_end():
    folder = vocabularies.without_tokenizer_json("google-t5/t5-small")
    tokenizer = tokkit.load(folder)
    assert tokenizer.encode("<extra_id_0>", parse_special=True) == [32099, 1]
    assert tokenizer.decode(tokenizer.encode("It rains."), skip_special=True) == "It rains."
    assert_same(tokenizer, vocabularies.auto_tokenizer(folder))


def test_a_lone_file_or_the_spm_family_keeps_sentencepieces_ids(tmp_path):
    folder = folder_of(tmp_path, "XLMRoberta")
    expected = references.SentencePiece(folder / "sentencepiece.bpe.model").encode("the class")
    assert tokkit.load(folder / "sentencepiece.bpe.model").encode("the class") == expected
    assert tokkit.load(folder, family="spm").encode("the class") == expected
    assert tokkit.load(folder).encode("the class") == [0, *(id_ + 1 for id_ in expected), 2]


def test_a_setting_that_no_row_knows_is_still_warned_of(tmp_path):
    with pytest.warns(tokkit.TokkitWarning, match="PegasusTokenizer numbers"):
        tokkit.load(folder_of(tmp_path, "Pegasus", offset=0))


@pytest.mark.parametrize(
    ("name", "config"),
    [("T5", {"extra_ids": 10**12}), ("MBart", {"src_lang": "xx"}), ("Albert", {"unk_token": "?!"})],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, name, config):
    with pytest.raises(tokkit.TokkitError, match=next(iter(config))):
        tokkit.load(folder_of(tmp_path, name, **config))


def test_deberta_frames_a_vocab_json(tmp_path):
    gpt2 = assets.hub("openai-community/gpt2")
    pieces = [*json.loads((gpt2 / "vocab.json").read_bytes())][:-1]
    pieces = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", *pieces, "[MASK]"]
    (tmp_path / "vocab.json").write_text(json.dumps({p: id_ for id_, p in enumerate(pieces)}))
    shutil.copy(gpt2 / "merges.txt", tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "deberta"}')
    assert_same(tokkit.load(tmp_path), transformers.DebertaTokenizer.from_pretrained(tmp_path))


def test_clip_has_its_classs_ids_and_text_from_either_file(tmp_path):
    auto = vocabularies.auto_tokenizer(vocabularies.clip_folder())
    auto.save_pretrained(tmp_path)
    for source in (vocabularies.clip_folder(), tmp_path / "tokenizer.json"):
        tokenizer = tokkit.load(source)
        assert_same(tokenizer, auto)
        ids = tokenizer.encode("A  red café!")
        assert ids[:3] == [49406, 320, 736]
        assert tokenizer.decode(ids, skip_special=True) == "a red café !"
        assert tokenizer.decode(ids) == auto.decode(ids)
