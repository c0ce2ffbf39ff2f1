"""Any Spec is refused by both engines, or gives the same ids, offsets and text on both.

Run it through scripts/sanitized.py, so that the coverage is the kernel's.
"""

import random
from functools import cache

import driver
import seeds as samples
import specs

from tokkit import Tokenizer, TokkitError, load

# From about this many characters on, the kernel cuts a text at seams.
LONG = 17_000


def check(data):
    choose = specs.Chooser(data)
    long = choose.below(64) == 63
    # Building a tokenizer takes far longer than encoding, so most inputs are only texts.
    match choose.below(16):
        case 0 | 1:
            spec = specs.spec(choose)
            built = specs.spoilt(spec, choose) if choose.below(4) == 3 else spec
            native, python = both_engines(built, choose.of(1 << 20, 0, 200, 4096))
        case 2:
            spec = spec_of_damaged_file(choose)
            native, python = both_engines(spec, 0) if spec else (TokkitError, TokkitError)
        case _:
            spec, native, python = small_tokenizer(choose.below(64))
    if TokkitError in (native, python):
        # The Python engine builds its model for the first word, and finds a bad merge only then.
        return
    texts = [specs.text(choose, spec) for _ in range(3)]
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
    # A small batch is not cut.
    assert native.encode_batch(texts * 8, threads=2, **options) == expected * 8
    check_offsets(native, python, texts, choose.below(8), **options)


def both_engines(spec, cache_size):
    return [
        driver.outcome(Tokenizer, spec, engine=engine, cache_size=cache_size)
        for engine in ("native", "python")
    ]


@cache
def small_tokenizer(number):
    """A Spec and its two engines, whose caches fill from one input to the next."""
    spec = specs.spec(specs.Chooser(random.Random(number).randbytes(400)))
    return spec, *both_engines(spec, 100_000)


small_files = cache(samples.files)


def spec_of_damaged_file(choose):
    """The kernel reads a GGUF's strings, and the merges of a tokenizer.json."""
    data = bytearray(choose.of(*small_files()))
    for _ in range(choose.below(4)):
        data[choose.index(len(data))] = choose.of(*b'[]", \\\0\xff', choose.below(256))
    tokenizer = driver.outcome(load, bytes(data), cache_size=0)
    return None if tokenizer is TokkitError else tokenizer.spec


def check_offsets(native, python, texts, salt, **options):
    def accept(token, start, end):
        return (token.id + start + end + salt) % 3

    expected = [python.tokenize(text, **options) for text in texts]
    for text, theirs in zip(texts, expected, strict=True):
        ours = native.tokenize(text, **options)
        assert ours == theirs, (text[:300], ours.offsets[:50], theirs.offsets[:50], native.spec)
        ours, theirs = (
            tok.tokenize(text[:300], accept=accept, **options) for tok in (native, python)
        )
        assert ours == theirs, (text[:300], salt, ours.ids[:50], theirs.ids[:50], native.spec)
    batch = native.encode_batch(texts, spans=True, threads=2, **options)
    assert batch.spans.tolist() == [list(span) for each in expected for span in each.offsets]
    words = [None if word < 0 else word for word in batch.word_ids.tolist()]
    assert words == [word for each in expected for word in each.word_ids]


def seeds():
    small_files()  # Now, or the fuzzer would report the first input that needs them as slow.
    return [random.Random(seed).randbytes(400) for seed in range(300)]


if __name__ == "__main__":
    driver.run("kernel", check, seeds, max_length=500)
