"""A SentencePiece model with a vocab.json, against sentencepiece and a look-up in that file."""

import io
import json
from itertools import product

import pytest
import sentencepiece
from transformers import Speech2TextTokenizer

import tokkit
from tokkit.testing import TEXTS, check_contract
from tokkit_plugins.toolkit.conventions import frame
from tokkit_plugins.toolkit.renumbering import FUNCTIONS, renumbered_sentencepiece

ENGLISH = [text for text in TEXTS if text.isascii() and text.isprintable() and text.strip()]


def trained(**options):
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH),
        model_writer=file,
        vocab_size=400,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return file.getvalue()


def vocabulary_for(reference):
    """Other ids, without some of the model's pieces, and with one that the model lacks."""
    kept = [reference.id_to_piece(id_) for id_ in range(len(reference)) if id_ % 17 != 16]
    return {piece: id_ for id_, piece in enumerate(["я", *reversed(kept)])}


@pytest.fixture(scope="module")
def model():
    return trained(normalization_rule_name="identity")


@pytest.mark.parametrize(
    "options",
    [{}, {"model_type": "bpe", "byte_fallback": True, "user_defined_symbols": ["<sep>"]}],
    ids=["unigram", "bpe with bytes"],
)
def test_the_pieces_are_sentencepieces_and_the_ids_are_the_vocabularys(options):
    file = trained(**options)
    reference = sentencepiece.SentencePieceProcessor(model_proto=file)
    ids = vocabulary_for(reference)
    tok = tokkit.Tokenizer(renumbered_sentencepiece(file, json.dumps(ids).encode()))

    def expected(text):
        return [ids.get(piece, ids["<unk>"]) for piece in reference.encode(text, out_type=str)]

    texts = [*TEXTS[:60], "я, яя and ｆｕｌｌ<sep>width"]
    check_contract(tok, reference=expected, texts=texts, round_trip=None)
    whole = [text for text in texts if ids["<unk>"] not in expected(text)]
    assert len(whole) > 3
    for text in whole:
        pieces = reference.encode(text, out_type=str)
        assert tok.decode(expected(text)) == reference.decode(pieces).strip()


def test_it_is_enough_for_speech2text(model, tmp_path):
    pieces = vocabulary_for(sentencepiece.SentencePieceProcessor(model_proto=model))
    file = json.dumps(pieces | {"<pad>": len(pieces)}).encode()
    (tmp_path / "vocab.json").write_bytes(file)
    (tmp_path / "sentencepiece.bpe.model").write_bytes(model)
    reference = Speech2TextTokenizer.from_pretrained(tmp_path)
    roles = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
    spec = renumbered_sentencepiece(model, file, space_after=roles.values())
    tok = tokkit.Tokenizer(frame(spec, roles=roles, single="$A </s>", pair="$A $B </s>"))
    for text in [*TEXTS, "the </s> and the <s><unk>nown"]:
        assert tok.encode(text, parse_special=True) == reference.encode(text)
    for row in product([pieces[piece] for piece in ("<s>", "<unk>", "▁", "▁the", "e")], repeat=3):
        assert tok.decode(row) == reference.decode(list(row))


def test_tokkit_json_keeps_it(model):
    ids = vocabulary_for(sentencepiece.SentencePieceProcessor(model_proto=model))
    file = json.dumps(ids, ensure_ascii=False).encode("utf-8-sig")
    spec = renumbered_sentencepiece(model, file, language_code=("[", "]"), space_after=["</s>"])
    plugins = [tokkit.Family(name="own", build=lambda source: spec, functions=FUNCTIONS)]
    saved = tokkit.Tokenizer(spec).export("tokkit", plugins=plugins)
    tok = tokkit.load(saved, plugins=plugins)
    assert tok.encode("[no such code]я") == [ids["<unk>"], ids["▁"], ids["я"]]
    assert tok.decode([ids["</s>"], ids["я"]]) == "</s> я"


@pytest.mark.parametrize(
    ("vocabulary", "cause"),
    [
        (b'{"<unk>": 0', "not JSON"),
        (b'["<unk>"]', "number its pieces"),
        (b'{"<unk>": 0, "a": "1"}', "number its pieces"),
        (b'{"<unk>": 0, "a": 0}', "gaps or repeats"),
        (b'{"<unk>": 0, "a": 99999999999}', "gaps or repeats"),
        (b'{"a": 0}', "must have <unk>"),
    ],
)
def test_a_wrong_vocabulary_is_refused(model, vocabulary, cause):
    with pytest.raises(tokkit.TokkitError, match=cause):
        renumbered_sentencepiece(model, vocabulary)


def test_a_damaged_model_is_refused_at_once(model):
    with pytest.raises(tokkit.TokkitError, match=r"target model .* read: this .* is damaged"):
        renumbered_sentencepiece(model, b'{"<unk>": 0}', target_model=model[:100])
