"""Against transformers' CTRLTokenizer, on a small vocabulary that is trained here."""

import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import CTRLTokenizer

import tokkit
from tokkit.testing import TEXTS, check_contract
from tokkit_adapters.transformers import TokkitTokenizer

SAMPLES = ["the <unk>nown", "a line\nand\n\nmore\n", "mail@@ me @@", "aaaaa aaaa"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    trained = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    trained.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(vocab_size=1500, end_of_word_suffix="</w>", show_progress=False)
    trained.train_from_iterator([*TEXTS, *SAMPLES], trainer)
    trained.model.save(str(path))
    # A real vocab.json lacks the rarer pieces too.
    kept = [piece for index, piece in enumerate(sorted(trained.get_vocab())) if index % 17]
    pieces = [piece[:-4] if piece.endswith("</w>") else piece + "@@" for piece in kept]
    vocabulary = {piece: id_ for id_, piece in enumerate(dict.fromkeys([*pieces, "\n", "<unk>"]))}
    (path / "vocab.json").write_text(json.dumps(vocabulary))
    (path / "config.json").write_text(json.dumps({"model_type": "ctrl"}))
    return path


@pytest.fixture(scope="module")
def reference(folder):
    return CTRLTokenizer.from_pretrained(folder)


def test_it_is_equal_to_transformers(folder, reference):
    tok, texts = tokkit.load(folder), [*TEXTS, *SAMPLES[1:]]
    check_contract(tok, reference=reference.encode, texts=texts, round_trip=None)
    for ids in reference([*TEXTS, *SAMPLES]).input_ids:
        assert tok.decode(ids) == reference.decode(ids)


def test_tokkit_json_keeps_the_python_stages(folder, reference, tmp_path):
    tokkit.load(folder).save(tmp_path / "tokkit.json")
    ours = TokkitTokenizer.from_pretrained(tmp_path / "tokkit.json")
    rows = reference(SAMPLES, SAMPLES[::-1]).input_ids
    assert ours(SAMPLES, SAMPLES[::-1]).input_ids == rows
    assert ours.batch_decode(rows) == reference.batch_decode(rows)
