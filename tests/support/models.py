"""Whole GGUF models that llama.cpp can run: a real one, and tiny ones around real vocabularies."""

import json
import struct
from functools import cache

import numpy as np

from support import assets
from support.references import gguf_keys, pack, unpack

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

_F32, _Q8_0 = 0, 8
_ALIGNMENT = 32
_LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
_TINY = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
}


def smollm2_gguf():
    """SmolLM2-135M-Instruct in Q8_0, 145 MB, converted from its weights the first time."""

    def convert(target):
        folder = assets.hub(SMOLLM2, weights=True)
        config = json.loads((folder / "config.json").read_bytes())
        tensors = _smollm2_tensors(folder / "model.safetensors", config)
        _write(target, _architecture(config) | vocabulary("smollm2"), tensors, _Q8_0)

    return assets.cached("smollm2-135m-instruct-q8_0.gguf", convert)


def tiny_gguf(name):
    """A model with random weights and the vocabulary `smollm2` or one of `assets.gguf`'s."""
    return assets.cached(f"tiny-{name}.gguf", lambda target: write_tiny_gguf(target, name))


def write_tiny_gguf(target, name, changes=None):
    """Write such a model with keys set, or with None removed. Gives `target`."""
    keys = _architecture(_TINY) | vocabulary(name) | (changes or {})
    size = keys.get("llama.vocab_size")
    size = size or struct.unpack_from("<Q", pack(keys["tokenizer.ggml.tokens"]), 8)[0]
    width = _TINY["hidden_size"]
    shapes = {"token_embd": (size, width), "output": (size, width), "output_norm": (width,)}
    for part in _LAYER_NAMES:
        shapes[f"blk.0.{part}"] = (width,) if part.endswith("norm") else (width, width)
    random = np.random.default_rng(0)
    tensors = {part: random.standard_normal(shape, np.float32) for part, shape in shapes.items()}
    _write(target, keys, tensors, _F32)
    return target


def with_tokens(name, tokens):
    """The changes that give ids, old or new, a text and a GGUF token type: {id: (text, type)}."""
    keys = vocabulary(name)
    columns = [f"tokenizer.ggml.{column}" for column in ("tokens", "token_type", "scores")]
    changes = {column: unpack(pack(keys[column])) for column in columns if column in keys}
    for id_, row in sorted(tokens.items()):
        for values, value in zip(changes.values(), (*row, -1e4), strict=False):
            values[id_ : id_ + 1] = [value]
    return changes


@cache
def vocabulary(name):
    """A vocabulary's `tokenizer.*` keys. The result is shared: do not change it."""
    keys = _smollm2_vocabulary() if name == "smollm2" else gguf_keys(assets.gguf(name))
    return {key: pack(value) for key, value in keys.items() if key.startswith("tokenizer.")}


def _smollm2_vocabulary():
    folder = assets.hub(SMOLLM2)
    file = json.loads((folder / "tokenizer.json").read_bytes())
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    ids = file["model"]["vocab"]
    controls = {token["id"] for token in file["added_tokens"]}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get),
        "tokenizer.ggml.token_type": [3 if id_ in controls else 1 for id_ in range(len(ids))],
        "tokenizer.ggml.merges": file["model"]["merges"],
        "tokenizer.ggml.bos_token_id": ids[config["bos_token"]],
        "tokenizer.ggml.eos_token_id": ids[config["eos_token"]],
        "tokenizer.ggml.unknown_token_id": ids[config["unk_token"]],
        "tokenizer.ggml.padding_token_id": ids[config["pad_token"]],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": config["chat_template"],
    }


def _architecture(config):
    return {
        "general.architecture": "llama",
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.freq_base": float(config["rope_theta"]),
    }


def _smollm2_tensors(path, config):
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8], "little")
    index = json.loads(bytes(data[8:start]))

    def read(name):
        entry = index[f"model.{name}.weight"]
        first, last = (start + offset for offset in entry["data_offsets"])
        # A bfloat16 is the upper half of a float32.
        widened = data[first:last].view(np.uint16).astype(np.uint32) << 16
        return np.asarray(widened).view(np.float32).reshape(entry["shape"])

    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    tensors = {"token_embd": read("embed_tokens"), "output_norm": read("norm")}
    for layer in range(config["num_hidden_layers"]):
        for part, name in _LAYER_NAMES.items():
            weights = read(f"layers.{layer}.{name}")
            if part in heads:
                # transformers rotates a head's two halves together, llama.cpp neighbouring rows.
                halves = weights.reshape(heads[part], 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            tensors[f"blk.{layer}.{part}"] = weights
    return tensors


def _write(target, keys, tensors, matrix_type):
    from gguf import GGMLQuantizationType, quants

    def string(text):
        return pack(text)[4:]

    def aligned(data):
        return data + bytes(-len(data) % _ALIGNMENT)

    entries = [string(key) + pack(value) for key, value in keys.items() if value is not None]
    head = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(entries)), *entries]
    blocks, offset = [], 0
    for name, weights in tensors.items():
        kind = matrix_type if weights.ndim == 2 else _F32
        layout = f"<I{weights.ndim}QIQ"
        head.append(string(f"{name}.weight"))
        head.append(struct.pack(layout, weights.ndim, *weights.shape[::-1], kind, offset))
        blocks.append(aligned(quants.quantize(weights, GGMLQuantizationType(kind)).tobytes()))
        offset += len(blocks[-1])
    with target.open("wb") as file:
        file.writelines([aligned(b"".join(head)), *blocks])


def open_llama(kind, path, **options):
    """A `Llama`, or a subclass, that is small and quiet."""
    small = {"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False}
    return kind(str(path), **small | options)


class Script:
    """Makes a model generate these ids, then the last one for ever, and notes its prompt."""

    def __init__(self, ids):
        self._ids, self._step = list(ids), 0
        self.prompt = None
        self.options = {"logits_processor": [self], "temperature": 0, "max_tokens": len(self._ids)}

    def __call__(self, input_ids, scores):
        if self.prompt is None:
            self.prompt = input_ids.tolist()
        scores[self._ids[min(self._step, len(self._ids) - 1)]] = 1e4
        self._step += 1
        return scores


def prompt_ids(call, *arguments, **options):
    """The ids that a model is given when it is called so."""
    script = Script([2])
    call(*arguments, **options, **script.options)
    return script.prompt
