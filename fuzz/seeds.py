"""What the fuzzer starts from: a tiny file of every format, and patterns."""

import base64
import contextlib
import io
import json
import struct
import sys
from pathlib import Path

import sentencepiece
from hypothesis import HealthCheck, given, settings

import tokkit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import charsmaps, tokenizers1
from support.patterns import REAL
from support.pipelines import pipelines
from support.references import gguf_bytes

PIECES = ["<unk>", "<s>", "</s>", "<0x0A>", "▁", "Ġ", "a", "b", "ab", "▁a", "<|im_end|>", "[CLS]"]
TEMPLATE = "{% for m in messages %}{{ bos_token + m.role }}: {{ m['content'] | trim }}{% endfor %}"
DIGEST = "sha256:" + "0" * 64
_LAYERS = [
    {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": DIGEST, "size": 1}
    for kind in ("template", "model")
]
OLLAMA_MANIFEST = json.dumps({"schemaVersion": 2, "layers": _LAYERS}).encode()


def files():
    found = [*_tokenizer_jsons(), *ggufs(), *_sentencepiece_models()]
    found += [tokkit.load(data).export("tokkit") for data in found[:8] + found[-2:]]
    found.append(struct.pack("<II80xQQ408x", 0x4D515454, 1, 512, len(found[0])) + found[0])
    found.append("\n".join(["[PAD]", "[UNK]", "[SEP]", "##b", *PIECES]).encode())
    found.append(json.dumps({piece: id_ for id_, piece in enumerate(PIECES)}).encode())
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", "é".encode()]
    found.append(b"".join(b"%s %d\n" % (base64.b64encode(t), i) for i, t in enumerate(tokens)))
    records = (struct.pack("<fi", -i, len(p.encode())) + p.encode() for i, p in enumerate(PIECES))
    found.append(struct.pack("<i", 10) + b"".join(records))
    ranked = [*tokens[33:256], *tokens[:33], b"ab", b"<|begin_of_text|>"]
    records = (struct.pack("<fi", i, len(token)) + token for i, token in enumerate(ranked))
    found.append(struct.pack("<i", 17) + b"".join(records))
    found.append("".join(f"{i} {t!r} {len(t)}\n" for i, t in enumerate(tokens, 1)).encode())
    return found + list(_version2(found[:30])) + list(_rarer_ggufs(tokens))


def patterns():
    small = [r"a|ab", r"(?:a*?b)+", r"(?i)é{1,3}+", r"(?<=a)b\b", r"(?>a|ab)$", r"(?x) a # b"]
    small += [r"[[:alpha:]&&[^b]]\x{41}?", r"(?<n>a)\z|\h", r"(?=a)", r"(?s:.)(?!b+ )", r"^\R"]
    for index, pattern in enumerate([*small, *REAL.values()]):
        yield bytes([index]) + f"{pattern}\0ab  Aab's é\n\n12345 中.".encode()


def _tokenizer_jsons():
    found = []

    @settings(derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
    @given(pipelines())
    def draw(pipeline):
        found.append(json.dumps(pipeline, ensure_ascii=False).encode())

    draw()
    return [data for data in found if len(data) < 2500][:30]


def _version2(files):
    for data in files:
        with contextlib.suppress(tokenizers1.RefusedError, UnicodeDecodeError):
            yield tokenizers1.saved(data.decode()).encode()


def _rarer_ggufs(tokens):
    byte_pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    for model, pieces, kinds in [
        ("rwkv", [repr(token)[2:-1] for token in tokens], None),
        ("plamo2", [*PIECES[6:], *byte_pieces], [1] * 6 + [6] * 256),
        ("plamo3", [*PIECES[6:], *byte_pieces], [1] * 6 + [6] * 256),
        ("hybriddna", [*PIECES, "<dna>", "</dna>", "<oov>", "ACGTAC\ue000"], None),
        ("llama", [*PIECES, b"\xff", b"a\xe2"], None),
    ]:
        keys = {"model": model, "pre": "qwen2", "tokens": pieces, "token_type": kinds, "merges": []}
        yield gguf_bytes({f"tokenizer.ggml.{key}": value for key, value in keys.items()})


def ggufs():
    for model, pre in [
        *(("gpt2", pre) for pre in ("gpt-2", "llama-bpe", "qwen2")),
        *((model, None) for model in ("llama", "t5", "bert", "gemma4")),
    ]:
        keys = {
            "model": model,
            "pre": pre,
            "tokens": PIECES,
            "scores": [-float(id_) for id_ in range(len(PIECES))],
            "token_type": [2, 3, 3, 6, 1, 1, 1, 1, 1, 1, 4, 3],
            "merges": ["a b", "▁ a"],
            "bos_token_id": 1,
            "eos_token_id": 2,
            "unknown_token_id": 0,
            "seperator_token_id": 2,
            "padding_token_id": 0,
            "mask_token_id": 0,
            "add_bos_token": True,
            "precompiled_charsmap": charsmaps.build({"A": "a"}) if model == "t5" else None,
        }
        general = {"general.architecture": "llama", "tokenizer.chat_template": TEMPLATE}
        yield gguf_bytes(general | {f"tokenizer.ggml.{key}": keys[key] for key in keys})


def _sentencepiece_models():
    for kind in ("unigram", "bpe"):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["ab ab abab ba é"] * 10),
            model_writer=model,
            model_type=kind,
            vocab_size=12,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            user_defined_symbols=["<u>"],
            minloglevel=2,
        )
        yield model.getvalue()
