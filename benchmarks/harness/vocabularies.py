"""Each vocabulary as the files that the tools read. tokenizers' reading of the JSON is right."""

import json
import pickle
import warnings

import tokkit
from harness.rows import OWN_PATTERN
from support import assets, references
from support.hf_reference import Reference

PATTERN = (
    r" ?\p{Lu}*\p{Ll}+(?:['’]\p{Ll}+)?| ?\p{L}+| ?\p{N}{1,4}| ?[^\s\p{L}\p{N}]{1,3}"
    r"|\s*\n|\s+(?!\S)|\s"
)
"""A split pattern that no built-in plugin has: it cuts camelCase and keeps contractions whole."""

# SmolLM3 has Llama 3's vocabulary, merges and pattern, and is not gated.
REPOSITORIES = {
    "llama3": "HuggingFaceTB/SmolLM3-3B",
    "gpt2": "openai-community/gpt2",
    "bert": "google-bert/bert-base-uncased",
    "xlmr": "FacebookAI/xlm-roberta-base",
}
_GGUF = {
    "llama3": "llama-bpe",
    "gpt2": "gpt-2",
    "llama2": "llama-spm",
    "bert": "bert-bge",
    "xlmr": "nomic-bert-moe",
    "qwen2": "qwen2",
}
_RANKS = {"llama3": "llama3", "gpt2": "r50k_base", "qwen2": "qwen"}


def file(vocabulary, kind):
    """The path of a `json`, `gguf`, `tiktoken` or `model` file, or None if there is none."""
    if kind == "json" and vocabulary in REPOSITORIES:
        return assets.hub(REPOSITORIES[vocabulary]) / "tokenizer.json"
    if kind == "gguf" and vocabulary in _GGUF:
        return assets.gguf(_GGUF[vocabulary])
    if kind == "json":
        write = _with_own_pattern if vocabulary == OWN_PATTERN else _converted
    elif kind == "tiktoken" and vocabulary in _RANKS:
        write = _pickled_encoding
    elif (vocabulary, kind) == ("llama2", "model"):
        write = _sentencepiece_model
    elif (vocabulary, kind) == ("xlmr", "model"):
        write = _renumbered_model
    else:
        return None
    return assets.cached(f"bench-{vocabulary}.{kind}", lambda path: write(vocabulary, path))


def _with_own_pattern(_, target):
    content = json.loads(file("llama3", "json").read_bytes())
    content["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": PATTERN}
    target.write_text(json.dumps(content), encoding="utf-8")


def _converted(vocabulary, target):
    source = file(vocabulary, "gguf")
    # It warns of stop ids, templates and the newest characters, none of which is timed.
    with warnings.catch_warnings(action="ignore", category=tokkit.TokkitWarning):
        exported = tokkit.load(source, dialect="original").export("tokenizer.json")
    # Peers know a pattern by its spelling, so use that of the models' own tokenizer.json files.
    llama_cpp_spelling = b"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
    target.write_bytes(exported.replace(llama_cpp_spelling, b"(?i:'s|'t|'re|'ve|'m|'ll|'d)"))
    _check_against_llama_cpp(source, Reference(target).tokenizer)


def _check_against_llama_cpp(source, converted):
    from pydoc_data.topics import topics

    original = references.LlamaCpp(source)
    for text in [*list(topics.values())[:30], "Größe: 12345 м², 日本語のテキスト 🪁\n\n\tend"]:
        if converted.encode(text, add_special_tokens=False).ids != original.encode(text):
            raise SystemExit(f"{source.name} gives other ids as a tokenizer.json: {text[:60]!r}")


def _pickled_encoding(vocabulary, target):
    target.write_bytes(pickle.dumps(references.tiktoken_encoding(_RANKS[vocabulary]).encoding))


def _sentencepiece_model(vocabulary, target):
    """Llama 2's .model, from its GGUF, whose token types are SentencePiece's own numbers."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    keys = references.gguf_keys(file(vocabulary, "gguf"))
    columns = (keys[f"tokenizer.ggml.{key}"] for key in ("tokens", "scores", "token_type"))
    model = ModelProto(
        trainer_spec={"model_type": "BPE", "byte_fallback": True},
        normalizer_spec={"name": "identity", "remove_extra_whitespaces": False},
    )
    for piece, score, kind in zip(*map(references.unpack, columns), strict=True):
        model.pieces.add(piece=piece, score=score, type=kind)
    target.write_bytes(model.SerializeToString())


def _renumbered_model(_, target):
    """XLM-R's .model with the ids of its tokenizer.json, which has other control tokens first."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(references.SENTENCEPIECE_MODELS["xlm-roberta"]().read_bytes())
    piece = ModelProto.SentencePiece
    model.pieces.insert(3, piece(piece="<unk>", type="UNKNOWN"))
    for id_, text in enumerate(("<s>", "<pad>", "</s>")):
        model.pieces[id_].CopyFrom(piece(piece=text, type="CONTROL"))
    target.write_bytes(model.SerializeToString())
