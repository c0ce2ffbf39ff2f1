"""What is over a limit is refused, in a process that has too little memory to try it."""

import base64
import json
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support.references import Packed, array_head, gguf_bytes
from tokkit import Spec, Tokenizer, TokkitError, limits
from tokkit.spec import BPE, AddedToken, Lowercase, Prepend, WordLevel

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
import tokkit

def refusal(path):
    try:
        tokenizer = tokkit.load(path, engine=sys.argv[1], pattern="." if "ranks" in path else None)
        tokenizer.decode(tokenizer.encode("a"))
        if tokenizer.spec.chat_templates:
            tokenizer.render_chat([{"role": "user", "content": "a"}])
    except Exception as error:
        kind = tokkit.TokkitError if isinstance(error, tokkit.TokkitError) else type(error)
        return [kind.__name__, str(error)[:1000], type(error.__cause__).__name__]

print(json.dumps({path: refusal(path) for path in sys.argv[2:]}))
"""


def tokenizer_json(vocab=None, **parts):
    model = {"type": "WordLevel", "vocab": {"a": 0} | (vocab or {}), "unk_token": "a"}
    return json.dumps({"version": "1.0", "model": model, **parts}).encode()


def split(pattern):
    stage = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return tokenizer_json(pre_tokenizer=stage | {"invert": False})


def gguf(**keys):
    sound = {"ggml.model": "llama", "ggml.tokens": ["<unk>", "<s>", "</s>", "a"]}
    return gguf_bytes({f"tokenizer.{key}": value for key, value in (sound | keys).items()})


DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
PREFIX = {"type": "PrefixSpace"}
RANKS = b"".join(b"%s %d\n" % (base64.b64encode(bytes([byte])), byte) for byte in range(256))
CUT_SHORT = "cut short|damaged"

# Each file, and what its refusal must speak of.
FILES = {
    "huge id": (tokenizer_json({"b": 4_000_000_000}), "id 4000000000"),
    "huge rank": (RANKS + b"YWI= 4000000000\n", "ranks pass the limit"),
    "huge RWKV id": (b"1 'a' 1\n999999999 'b' 1\n", "passes the limit"),
    "long token": (tokenizer_json({"b" * 5000: 1}), "limit is 4096"),
    "deep JSON": (tokenizer_json()[:-1] + b', "x": ' + b"[" * 500_000, "nests too deeply"),
    "many stages": (
        tokenizer_json(normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 1000}),
        "over 64 normalizers",
    ),
    "many stages of version 2.0": (
        tokenizer_json(
            version="2.0",
            piece_normalizer={"type": "Sequence", "piece_normalizers": [PREFIX] * 99},
        ),
        "over 64 splitters",
    ),
    "doubling normalizers": (
        tokenizer_json(normalizer={"type": "Sequence", "normalizers": [DOUBLE] * 60}),
        "times as long",
    ),
    "doubling decoders": (
        tokenizer_json(decoder={"type": "Sequence", "decoders": [DOUBLE] * 60}),
        "times as long",
    ),
    "long pattern": (split("a" * 1_000_000), "longer than"),
    "deep pattern": (split("(" * 5000 + "a" + ")" * 5000), "nested more than"),
    "repeats of repeats": (split("((a{1000}){1000}){1000}"), "repeats come to"),
    "GGUF keys": (b"GGUF" + struct.pack("<IQQ", 3, 0, 1 << 60), CUT_SHORT),
    "GGUF string": (gguf(name=Packed(struct.pack("<IQ", 8, 1 << 40))), CUT_SHORT),
    "GGUF strings": (gguf(**{"ggml.tokens": array_head(8, 1 << 40)}), CUT_SHORT),
    "GGUF numbers": (gguf(**{"ggml.scores": array_head(6, 1 << 40)}), CUT_SHORT),
    "GGUF nesting": (gguf(x=Packed(b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 50_000)), "type 9"),
    "TQM size": (struct.pack("<4sI80xQQ408x", b"TTQM", 1, 512, 1 << 50), CUT_SHORT),
    "SentencePiece field": (b"\n\x03\n\x01a\x1a\xff\xff\xff\xff\xff\x7f", CUT_SHORT),
    "tokenizer.bin piece": (
        b"\1\0\0\0" + (struct.pack("<fi", 0, 1) + b"a") * 3 + struct.pack("<fi", 0, 2**31 - 1),
        CUT_SHORT,
    ),
    "template product": (gguf(chat_template="{{ 'a' * 10 ** 10 }}"), "no real template"),
    "template doubling": (
        gguf(
            chat_template="{% set n = namespace(s='a') %}{% for _ in range(60) %}"
            "{% set n.s = n.s ~ n.s %}{% endfor %}"
        ),
        "no real template",
    ),
}


@pytest.fixture(scope="module")
def refusals(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    paths = {name: folder / f"{'ranks' * ('rank' in name)}{i}" for i, name in enumerate(FILES)}
    for name, path in paths.items():
        path.write_bytes(FILES[name][0])
    command = [sys.executable, "-c", CAPPED, engine, *(path.name for path in paths.values())]
    results = json.loads(subprocess.check_output(command, cwd=folder, timeout=120))
    return {name: results[path.name] for name, path in paths.items()}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_asks_for_too_much_is_refused_within_400_mb(refusals, name):
    kind, message, cause = refusals[name]
    assert kind == "TokkitError", message
    assert cause != "MemoryError"
    assert re.search(FILES[name][1], message), message


SOUND = Spec(model=WordLevel(pieces=["a"]))
AT_A_LIMIT = {
    "MAX_TOKEN_LENGTH": lambda n: {"model": WordLevel(pieces=["a", "b" * n])},
    "MAX_STAGES": lambda n: {"normalizers": [Lowercase(simple=True)] * n},
    "MAX_VOCABULARY": lambda n: {"added_tokens": [AddedToken(id=n - 1, text="b")]},
    "MAX_MERGES": lambda n: {"model": BPE(pieces=["a", "aa"], merges=[("a", "a")] * n)},
    "MAX_GROWTH": lambda n: {"normalizers": [Prepend(text="a" * (n - 1))]},
}


@pytest.mark.parametrize("name", AT_A_LIMIT)
def test_a_spec_may_reach_a_limit_but_not_pass_it(engine, name, monkeypatch):
    monkeypatch.setattr(limits, name, 10)
    Tokenizer(replace(SOUND, **AT_A_LIMIT[name](10)), engine=engine)
    with pytest.raises(TokkitError, match=r"\b(9|10)\b"):
        Tokenizer(replace(SOUND, **AT_A_LIMIT[name](11)), engine=engine)


def test_the_manual_lists_every_limit_with_its_value():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `(MAX_\w+)` \| ([\d,.]+) \|", page, re.MULTILINE))
    assert listed == {name: f"{getattr(limits, name):,}" for name in dir(limits) if name.isupper()}
