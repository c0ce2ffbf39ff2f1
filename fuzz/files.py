"""Any bytes either are refused with a TokkitError, or load, encode and decode."""

import contextlib
import json
import random
import re

import atheris
import driver
import seeds

import tokkit

TEXT = "ab a  Ab\n<s>é▁e\u0301 中<|im_end|>[B]12😀"
SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*"|-?\d[\d.]*|true|false|null|\[[^][]*\]|\{[^{}]*\}')
ODD = [None, True, 0, -1, 1.5, 70_000, 2**32, 2**64, 1e999, "", " ", "\0", "\ud800", [], {}, [[]]]


def check(data):
    options = {"pattern": r"\w+|."} if data[2:4] == b"==" else {}
    tokenizer = driver.outcome(tokkit.load, data, cache_size=4096, **options)
    if tokenizer is tokkit.TokkitError:
        return
    for parse_special in (False, True):
        ids = driver.outcome(tokenizer.encode, TEXT, parse_special=parse_special)
        if ids is not tokkit.TokkitError:
            assert all(0 <= id_ < tokenizer.vocab_size for id_ in ids)
            driver.outcome(tokenizer.decode, ids)
    driver.outcome(tokenizer.decode, range(min(tokenizer.vocab_size, 20)), skip_special=True)
    driver.outcome(tokenizer.tokenize, TEXT, "b")
    if tokenizer.spec.chat_templates:
        # A template is a program, so any exception may rightly be the cause of this one.
        with contextlib.suppress(tokkit.TokkitError):
            tokenizer.encode_chat([{"role": "user", "content": TEXT}])


def mutate(data, max_size, seed):
    """Changing bytes nearly always breaks JSON, so most of the time change a whole value."""
    choose = random.Random(seed)
    values = list(SCALAR.finditer(data)) if data[:1] == b"{" and seed % 4 else []
    if not values:
        return atheris.Mutate(data, max_size)
    old = choose.choice(values)
    new = choose.choice([json.dumps(choose.choice(ODD)).encode(), choose.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


if __name__ == "__main__":
    covered = ["tokkit.formats", "tokkit.loading", "tokkit.spec.validation", "tokkit_plugins"]
    driver.run("files", check, seeds.files, max_length=6000, covered=covered, mutate=mutate)
