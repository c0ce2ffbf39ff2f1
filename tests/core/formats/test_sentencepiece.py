"""The reader of SentencePiece's `.model`, against protobuf's own parser."""

import io

import pytest
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokkit
from support import references
from tokkit.formats.sentencepiece import FORMAT


def small(first="<unk>"):
    model = ModelProto()
    model.pieces.add(piece=first, score=0, type=2)
    model.pieces.add(piece="▁", score=-1)
    model.pieces.add(piece="a" * 200)
    model.trainer_spec.pad_id = -1
    model.normalizer_spec.name = "identity"
    return model


@pytest.mark.parametrize("name", ["t5", "mistral-v3"])
def test_a_real_model_reads_as_protobuf_reads_it(name):
    data = references.SENTENCEPIECE_MODELS[name]().read_bytes()
    model, source = ModelProto.FromString(data), FORMAT.read(io.BytesIO(data))
    assert list(zip(source.pieces, source.scores, source.kinds, strict=True)) == [
        (piece.piece, piece.score, piece.type) for piece in model.pieces
    ]
    for section, settings in source.metadata.items():
        assert settings == {key: getattr(getattr(model, section), key) for key in settings}


@pytest.mark.parametrize("first", ["<unk>", "?", "<" + "u" * 200 + ">"])
def test_a_model_is_recognised_whatever_its_first_piece(first):
    assert tokkit.load(small(first).SerializeToString()).id_to_token(0) == first


def test_unknown_fields_are_passed_over():
    extension = b"\xc2\x0c\x03abc" + b"\xc9\x0c" + bytes(8)
    assert tokkit.load(small().SerializeToString() + extension).vocab_size == 3


def without_normalizer():
    model = small()
    model.ClearField("normalizer_spec")
    return model.SerializeToString()


def test_a_model_without_a_normalizer_spec_has_sentencepieces_defaults():
    reference, text = SentencePieceProcessor(model_proto=without_normalizer()), "  b  " + "a" * 200
    assert tokkit.load(without_normalizer()).encode(text) == reference.encode(text)


def test_a_file_that_is_cut_short_says_so_unless_the_rest_is_a_whole_model():
    data = small().SerializeToString()
    for size in sorted(set(range(10, len(data))) - {len(without_normalizer())}):
        with pytest.raises(tokkit.TokkitError, match=r"cut short.*Download it again"):
            tokkit.load(data[:size])


def test_no_changed_byte_gets_anything_but_an_explained_error():
    data, refused = small().SerializeToString().replace(b"a" * 200, b"ab" * 100), 0
    for at in (*range(40), *range(len(data) - 30, len(data))):
        for byte in (0, 0x0B, 0x12, 0x7F, 0xFF):
            try:
                tokkit.load(data[:at] + bytes([byte]) + data[at + 1 :]).encode("ab c")
            except tokkit.TokkitError as error:
                assert error.__cause__ is None, "an error that no check had foreseen"
                refused += 1
    assert refused > 70


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.pieces.add(piece=""), "lacks its text"),
        (lambda model: model.pieces.add(piece="?", type=2), "one unknown piece.*has 2"),
        (lambda model: model.pieces.add(piece="b", score=float("inf")), "not a finite number"),
        (lambda model: setattr(model.normalizer_spec, "precompiled_charsmap", b"\xff" * 9), "map"),
    ],
)
def test_what_sentencepiece_refuses_is_refused(change, message):
    model = small()
    change(model)
    with pytest.raises(RuntimeError):
        SentencePieceProcessor(model_proto=model.SerializeToString())
    with pytest.raises(tokkit.TokkitError, match=message):
        tokkit.load(model.SerializeToString()).encode("a")
