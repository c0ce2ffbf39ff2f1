"""What `scripts/record_release.py` keeps of each release, and what its stored files must give."""

import importlib.util
import json
from pathlib import Path

import tokkit

RELEASED = Path(__file__).parents[1] / "released"
RELEASES = sorted(path.parent for path in RELEASED.glob("*/interface.json"))

TEXTS = (
    "the kite then hit the tent",
    "  The KITE's 12 tents,\nin the ﬁne café! ",
    "<s>it <tool> then</s> the<pad>",
    "東京の凧 🪁",
    "",
)
CHAT = [{"role": "user", "content": "the kite</s>"}, {"role": "assistant", "content": "then"}]
CORPUS_OPTIONS = {"add_eos": True, "shard_tokens": 30}


def json_line(text):
    return json.dumps({"text": text}) + "\n"


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_bytes())


def plugins(release):
    """The example plugins as that release had them, by name."""
    modules = {}
    for path in sorted(release.glob("plugins/*.py")):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        modules[path.stem] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return modules


def results(release, name, engine="auto"):
    """What a stored file or folder gives, as JSON holds it."""
    path = release / "files" / name
    if name.startswith("corpus"):
        corpus = tokkit.Corpus(path)
        found = {"documents": [ids.tolist() for ids in corpus], "dtype": corpus.dtype}
        if name == "corpus-chats":
            found["masks"] = [corpus.mask(index).tolist() for index in range(len(corpus))]
    elif name.startswith("pretrained"):
        found = _of_adapter(path, engine) | _of_tokenizer(tokkit.load(path, engine=engine))
    else:
        modules = plugins(release).values() if name.startswith(("mecab", "tekken")) else ()
        found = _of_tokenizer(tokkit.load(path, engine=engine, plugins=modules))
    return json.loads(json.dumps(found))


def _of_tokenizer(tok):
    parsed = [tok.encode(text, parse_special=True) for text in TEXTS]
    pair = tok.tokenize(*TEXTS[:2])
    return {
        "ids": [tok.encode(text) for text in TEXTS],
        "ids with control tokens": parsed,
        "decoded": [tok.decode(ids) for ids in parsed],
        "pair": [pair.ids, pair.type_ids],
        "roles": [tok.bos_id, tok.eos_id, tok.pad_id, tok.unk_id, sorted(tok.stop_ids)],
        "size and family": [tok.vocab_size, tok.family],
        "chats": [tok.encode_chat(CHAT, template=name) for name in sorted(tok.spec.chat_templates)],
    }


def _of_adapter(path, engine):
    from tokkit_adapters.transformers import TokkitTokenizer

    tokenizer = TokkitTokenizer.from_pretrained(path, engine=engine)
    batch = tokenizer(list(TEXTS), padding=True, truncation=True)
    return {
        "batch": dict(batch),
        "batch decoded": tokenizer.batch_decode(batch.input_ids, skip_special_tokens=True),
        "special tokens": tokenizer.special_tokens_map,
    }
