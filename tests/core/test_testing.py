"""`check_contract` fails when it should. tests/plugins/test_contract.py has those that pass."""

import itertools
from dataclasses import replace

import pytest

import tokkit.testing
from tokkit import Spec, Stream, Tokenizer, TokkitWarning
from tokkit.spec import BPE, ByteLevel, Lowercase, PythonNormalizer, bytes_to_piece
from tokkit.testing import check_contract

BYTES = Spec(
    model=BPE(pieces=[bytes_to_piece(bytes([byte])) for byte in range(256)], merges=[]),
    splitters=[ByteLevel()],
    decoders=[ByteLevel()],
)
_calls = itertools.count()


def impure(text):
    return text + "x" * next(_calls)


def test_a_sound_tokenizer_passes_and_the_reference_is_asked_about_every_text(engine):
    asked = []
    check_contract(
        Tokenizer(BYTES, engine=engine), reference=lambda text: asked.append(text) or text.encode()
    )
    assert sorted(asked) == sorted(tokkit.testing.TEXTS)


def test_other_ids_are_reported_with_the_shortest_text():
    with pytest.raises(AssertionError) as caught:
        check_contract(
            Tokenizer(BYTES), reference=lambda text: text.lower().encode(), texts=["aB c", "a", "B"]
        )
    assert str(caught.value).splitlines() == [
        "the reference's ids: wrong for 2 of 3 texts, such as 'B'",
        "  got      [66]",
        "  expected [98]",
    ]


def test_a_late_difference_is_shown_with_the_five_ids_before_it():
    with pytest.raises(AssertionError, match=r"got      \.\.\.\[97, 97, 97, 97, 97, 66\]"):
        check_contract(
            Tokenizer(BYTES), reference=lambda text: text.lower().encode(), texts=["a" * 99 + "B"]
        )


def test_a_normalizer_keeps_the_ids_but_not_the_text():
    tok = Tokenizer(replace(BYTES, normalizers=[Lowercase()]))
    check_contract(tok, round_trip="ids")
    with pytest.raises(AssertionError, match=r"^round trip"):
        check_contract(tok)


def test_a_missing_decoder_keeps_neither():
    tok = Tokenizer(replace(BYTES, decoders=[]))
    check_contract(tok, texts=["a b"], round_trip=None)
    with pytest.raises(AssertionError, match=r"^round trip"):
        check_contract(tok, texts=["a b"], round_trip="ids")


def test_a_stage_that_cannot_be_pickled_is_named():
    spec = replace(BYTES, normalizers=[PythonNormalizer(function=lambda text: text)])
    with pytest.raises(AssertionError, match=r"pickling fails.*top level"):
        check_contract(Tokenizer(spec))


@pytest.mark.parametrize(
    "check", ["encode_batch", "tokenize", "count", "ids after pickling", "ids on the Python engine"]
)
def test_an_impure_stage_fails_every_comparison_of_ids(check):
    tok = Tokenizer(replace(BYTES, normalizers=[PythonNormalizer(function=impure)]))
    with pytest.raises(AssertionError, match=f"(?m)^{check}: wrong"):
        check_contract(tok, texts=["a"], round_trip=None)


def test_a_stream_that_differs_is_found(monkeypatch):
    monkeypatch.setattr(Stream, "flush", lambda self: "!")
    with pytest.raises(AssertionError, match=r"^streaming"):
        check_contract(Tokenizer(BYTES), texts=["a"])


def test_without_the_kernel_it_says_what_was_left_out(monkeypatch):
    monkeypatch.setattr(tokkit.testing, "has_kernel", lambda: False)
    with pytest.warns(TokkitWarning, match="engines were not compared"):
        check_contract(Tokenizer(BYTES, engine="python"), texts=["a"])


@pytest.mark.parametrize("options", [{"texts": []}, {"texts": "one"}, {"round_trip": True}])
def test_options_that_would_check_nothing_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        check_contract(Tokenizer(BYTES), **options)
