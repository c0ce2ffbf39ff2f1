"""Both engines against what the references gave on the machine that started the tests."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

import tokkit
from support.recording import NAMES, WITH_OFFSETS, options, path, recorded


@cache
def spec_of(name):
    return tokkit.load(path(name)).spec


@cache
def tokenizer(name, engine):
    return tokkit.Tokenizer(spec_of(name), engine=engine)


def cases(name, engine):
    """The long text is for the kernel's seams and threads, and slow in emulated Python."""
    return [case for case in recorded(name) if engine == "native" or len(case["text"]) < 10_000]


@pytest.mark.parametrize("name", NAMES)
def test_threads_that_share_a_tokenizer_get_the_recorded_ids(name, engine):
    tok, all_cases = tokenizer(name, engine), cases(name, engine)
    texts, expected = ([case[key] for case in all_cases] for key in ("text", "ids"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: tok.encode(text, **options(name)), texts)) == expected
    assert tok.encode_batch(texts, threads=3, **options(name)) == expected
    assert [tok.count(text, **options(name)) for text in texts] == list(map(len, expected))


@pytest.mark.parametrize("name", WITH_OFFSETS)
def test_ids_decode_to_the_recorded_text(name, engine):
    tok = tokenizer(name, engine)
    for case in cases(name, engine):
        assert tok.decode(case["ids"]) == case["decoded"]


@pytest.mark.parametrize("name", WITH_OFFSETS)
def test_offsets_are_the_recorded_ones(name, engine):
    tok, all_cases = tokenizer(name, engine), cases(name, engine)
    spans = []
    for case in all_cases:
        text, offsets = (
            case["text"],
            list(map(list, tok.tokenize(case["text"], **options(name)).offsets)),
        )
        if name == "gpt2" or (text.isascii() and text.isprintable()):
            assert offsets == case["offsets"]
        # The reference may lose characters that normalization has composed or deleted. If T5's
        # normalizer deletes a text's first character, the reference shifts all later offsets.
        elif name != "t5" or text[:1].isprintable():
            for ours, theirs in zip(offsets, case["offsets"], strict=True):
                assert ours[0] <= theirs[0] <= theirs[1] <= ours[1]
        spans += offsets
    batch = tok.encode_batch(
        [case["text"] for case in all_cases], threads=3, spans=True, **options(name)
    )
    assert batch.spans.tolist() == spans
