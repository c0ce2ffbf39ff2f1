"""Against transformers' MarianTokenizer, on two small models that are trained here."""

import json
import subprocess
import sys
from itertools import product

import pytest
import sentencepiece
from transformers import MarianTokenizer

import tokkit
from tokkit.testing import TEXTS, check_contract
from tokkit_adapters.llama_cpp import TokkitLlama
from tokkit_adapters.transformers import TokkitTokenizer

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

SAMPLES = [
    ">>rus<< The kite is in the tree.",
    ">>xyz<<Unknown code, and >>rus<< one in the middle",
    "я is only in the target model, ｆｕｌｌ width, 🪁🪁 in neither",
    " >>rus<<",
    ">>rus<<>>rus<<",
    ">>ｒus<< is not normalized",
    ">> never closed",
    "the </s> and the <unk>nown <pad>",
    "",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    english = [text for text in TEXTS if text.isascii() and text.isprintable() and text.strip()]
    russian = [*english[::3], "я вижу змея на дереве", "змея вижу я"]
    pieces = ["</s>", "<unk>", ">>rus<<"]
    for name, texts in (("source.spm", english), ("target.spm", russian)):
        with (path / name).open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=file,
                vocab_size=300,
                hard_vocab_limit=False,
                character_coverage=1,
                minloglevel=2,
            )
        model = sentencepiece.SentencePieceProcessor(model_file=str(path / name))
        # A real vocab.json lacks the rarer pieces too.
        pieces += [model.id_to_piece(id_) for id_ in range(3, len(model)) if id_ % 17]
    vocabulary = {piece: id_ for id_, piece in enumerate(dict.fromkeys([*pieces, "я", "<pad>"]))}
    (path / "vocab.json").write_text(json.dumps(vocabulary))
    (path / "config.json").write_text(json.dumps({"model_type": "marian"}))
    return path


@pytest.fixture(scope="module")
def reference(folder):
    return MarianTokenizer.from_pretrained(folder)


def test_it_is_equal_to_transformers(folder, reference):
    tok = tokkit.load(folder)
    check_contract(
        tok,
        reference=lambda text: reference.encode(text, add_special_tokens=False),
        texts=[*TEXTS, *SAMPLES[:-2]],
        round_trip=None,
    )
    for ids in reference([*TEXTS, *SAMPLES]).input_ids:
        assert tok.decode(ids) == reference.decode(ids)


def test_any_ids_decode_as_in_transformers(folder, reference):
    """A model's output has the target's pieces, which the source's SentencePiece may not know."""
    tok = tokkit.load(folder)
    ids = reference.convert_tokens_to_ids(["<pad>", "</s>", "▁", "▁the", "▁я", "я", ">>rus<<"])
    assert reference.unk_token_id not in ids
    for row in product(ids, repeat=3):
        assert tok.decode(row) == reference.decode(list(row))


def test_the_command_line(folder, reference):
    command = [sys.executable, "-m", "tokkit", "encode", folder, SAMPLES[0], "--json"]
    assert json.loads(subprocess.check_output(command)) == reference.encode(SAMPLES[0])


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
@pytest.mark.parametrize("saved_by", [None, MarianTokenizer, TokkitTokenizer])
def test_transformers(folder, reference, tmp_path, saved_by):
    if saved_by:
        saved_by.from_pretrained(folder).save_pretrained(tmp_path)
    ours = TokkitTokenizer.from_pretrained(tmp_path if saved_by else folder)
    expected = reference(SAMPLES, text_target=SAMPLES, padding=True)
    assert expected.labels != expected.input_ids
    assert dict(ours(SAMPLES, text_target=SAMPLES, padding=True)) == dict(expected)
    assert ours(*SAMPLES[:2]).input_ids == reference(*SAMPLES[:2]).input_ids
    rows, options = expected.labels, {"skip_special_tokens": True}
    assert ours.batch_decode(rows, **options) == reference.batch_decode(rows, **options)


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
def test_llama_cpp_python(folder, reference, tmp_path):
    tokkit.load(folder).save(tmp_path / "model.gguf", lossy=True)
    llm = TokkitLlama(tmp_path / "model.gguf", tokenizer=folder, vocab_only=True, verbose=False)
    assert [llm.tokenize(text.encode(), special=True) for text in SAMPLES] == reference(
        SAMPLES
    ).input_ids
