"""A healed prompt's ids stay whatever follows, and the model is led back through the rest."""

import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import chats
from support.texts import FEWER, texts
from tokkit import Tokenizer, TokkitError, heal
from tokkit.spec import ByteLevel, Split, UnicodeForm, Unigram

PROSE = (
    "import matplotlib.pyplot as plt\n\n    def f(x):\n        return 'http://a.b/' * 1234567\n"
    "We're told it's understandable... 今天天气很好，我们去公园。Привет, мир! مرحبا بالعالم "
    "สวัสดีครับ नमस्ते दुनिया 안녕하세요 cafe\u0301 👩‍👩‍👧"
)
THOUSANDS = r"\d{1,3}(?=(?:\d{3})*\b)"
DECOMPOSED = unicodedata.normalize("NFD", "Tiếng Việt, příliš, 안녕하세요 학교, がんばって")


def data_of(tok, ids):
    return b"".join(map(tok.token_bytes, ids))


def check(tok, text, more):
    healed, ids = heal(tok, text), tok.encode(text, add_eos=False)
    assert ids[: len(healed.ids)] == healed.ids
    assert healed.pending.removeprefix(data_of(tok, ids[len(healed.ids) :])) in (b"", b" ")
    longer = tok.encode(text + more, add_eos=False)
    # An unknown token swallows its neighbours, and has no bytes to give back.
    if tok.spec.model.unk_id not in longer[max(len(healed.ids) - 2, 0) :] + ids[-1:]:
        assert longer[: len(healed.ids)] == healed.ids


def test_the_ids_stay_wherever_a_text_is_cut(tok):
    for at in range(len(PROSE)):
        check(tok, PROSE[:at], PROSE[at:])


@pytest.mark.parametrize(
    ("name", "changes", "text"),
    [
        ("wordpiece", {}, "a zxqvkwyjzxqꙮ"),
        ("llama3", {"splitters": [Split(pattern=THOUSANDS), ByteLevel()]}, "n 1000000000123 x"),
        ("llama3", {}, "a\n" + " " * 150 + "\n"),
        ("qwen2", {"normalizers": [UnicodeForm(form="NFC")]}, DECOMPOSED),
    ],
    ids=["unknown word", "digits grouped from the right", "long white space", "composition"],
)
def test_the_ids_stay_where_a_rule_reaches_back_over_many_tokens(load, name, changes, text):
    tok = Tokenizer(replace(load(name).spec, **changes))
    for at in range(len(text)):
        ids = heal(tok, text[:at]).ids
        assert tok.encode(text, add_eos=False)[: len(ids)] == ids


@FEWER
@given(texts(), texts())
def test_the_ids_stay_whatever_follows(tok, text, more):
    check(tok, text, more)


@FEWER
@given(texts(), st.data())
def test_any_allowed_ids_spell_the_pending_bytes(tok, text, data):
    healed, generated = heal(tok, text), []
    while (allowed := healed.allowed_ids(generated)) is not None:
        generated.append(allowed[data.draw(st.integers(0, len(allowed) - 1))])
    assert data_of(tok, generated).startswith(healed.pending)
    assert tok.decode(generated, skip_special=True) == tok.decode(generated)


@pytest.mark.parametrize(
    ("text", "pending"),
    [("import matplotlib.pyp", b"pyp"), ("The capital is ", b" "), ("See http:", b":"), ("", b"")],
)
def test_only_the_open_end_is_pending_and_every_matching_token_is_allowed(load, text, pending):
    tok = load("gpt2-bpe")
    healed = heal(tok, text)
    assert healed.pending == pending
    pieces = enumerate(map(tok.token_bytes, range(tok.vocab_size)))
    matching = [id_ for id_, data in pieces if data.startswith(pending) or pending.startswith(data)]
    assert healed.allowed_ids() == (matching if pending else None)


def test_a_space_that_the_tokenizer_strips_is_still_pending(load):
    assert heal(load("t5"), "Paris is ").pending.endswith(b" ")


def test_a_long_run_is_not_given_back_whole(tok):
    assert len(heal(tok, "The " + "=" * 5000).pending) < 400


def test_control_tokens_are_kept_and_never_allowed(load):
    tok = load("llama3")
    healed = heal(tok, "Hi<|eot_id|>", parse_special=True)
    assert (healed.ids, healed.pending) == ([128000, 13347, 128009], b"")
    assert max(heal(tok, "Hi\n\n<").allowed_ids()) < 128000


def test_a_token_that_leads_nowhere_is_not_allowed():
    model = Unigram(pieces=["a", "ab", "abc"], scores=[0, 0, 0], unk_score=-9)
    tok = Tokenizer(replace(chats.byte_tokenizer().spec, model=model))
    assert heal(tok, "ab").allowed_ids() == [1, 2]


def test_an_id_that_was_not_allowed_is_an_error(load):
    with pytest.raises(TokkitError, match="id 0 does not go on"):
        heal(load("gpt2-bpe"), "a pyp").allowed_ids([0])
