"""Any Spec is refused by both engines, or gives the same ids, offsets and text on both.

Run it through scripts/sanitized.py, so that the coverage is the kernel's.
"""

import random

import driver
import specs

from tokkit import Tokenizer, TokkitError

# From about this many characters on, the kernel cuts a text at seams.
LONG = 17_000


def check(data):
    choose = specs.Chooser(data)
    hostile, long = choose.below(4) == 3, choose.below(32) == 31
    cache_size = choose.of(1 << 20, 0, 200, 4096)
    spec = specs.spec(choose)
    texts = [specs.text(choose, spec) for _ in range(3)]
    if hostile:
        spec = specs.spoilt(spec, choose)
    native, python = (
        driver.outcome(Tokenizer, spec, engine=engine, cache_size=cache_size)
        for engine in ("native", "python")
    )
    if TokkitError in (native, python):
        # The Python engine builds its model for the first word, and finds a bad merge only then.
        return
    if long and texts[0]:
        texts[0] *= LONG // len(texts[0]) + 1

    every_id = range(native.vocab_size)[-40:]
    for ids in [every_id, *zip(every_id)]:
        assert native.decode_bytes(ids) == python.decode_bytes(ids), (ids, spec)

    options = {"parse_special": choose.flag()}
    expected = [driver.outcome(python.encode, text, **options) for text in texts]
    found = [driver.outcome(native.encode, text, **options) for text in texts]
    if TokkitError in expected + found:
        # A damaged character map is noticed when a text leads to the damage.
        return
    for text, ours, theirs in zip(texts, found, expected, strict=True):
        assert ours == theirs, (text[:300], options, ours[:50], theirs[:50], spec)
        assert native.count(text, **options) == len(ours)
        assert native.decode_bytes(ours) == python.decode_bytes(ours), (ours[:50], spec)
    assert native.encode_batch(texts, threads=2, **options) == expected
    check_offsets(native, python, texts, choose.below(8), **options)


def check_offsets(native, python, texts, salt, **options):
    def accept(token, start, end):
        return (token.id + start + end + salt) % 3

    for text in texts:
        ours, theirs = (tok.tokenize(text, **options) for tok in (native, python))
        assert ours == theirs, (text[:300], ours.offsets[:50], theirs.offsets[:50], native.spec)
        ours, theirs = (
            tok.tokenize(text[:300], accept=accept, **options) for tok in (native, python)
        )
        assert ours == theirs, (text[:300], salt, ours.ids[:50], theirs.ids[:50], native.spec)
    ours, theirs = (
        tok.encode_batch(texts, spans=True, threads=2, **options) for tok in (native, python)
    )
    assert ours == theirs
    assert ours.spans.tolist() == theirs.spans.tolist()
    assert ours.word_ids.tolist() == theirs.word_ids.tolist()


def seeds():
    return [random.Random(seed).randbytes(400) for seed in range(300)]


if __name__ == "__main__":
    driver.run("kernel", check, seeds, max_length=500)
