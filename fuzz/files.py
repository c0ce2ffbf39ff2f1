"""Any bytes either are refused with a TokkitError, or load, encode and decode."""

import contextlib
import os
import tempfile
from pathlib import Path

import driver
import seeds

import tokkit

TEXT = "ab a  Ab\n<s>é▁e\u0301 中<|im_end|>[B]12😀"
STORE = tempfile.TemporaryDirectory()
os.environ["OLLAMA_MODELS"] = STORE.name


def check(data):
    options = {"pattern": r"\w+|."} if data[2:4] == b"==" else {}
    source = pulled(data) if b"schemaVersion" in data else data
    tokenizer = driver.outcome(tokkit.load, source, cache_size=4096, **options)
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


def pulled(manifest):
    """The name of an Ollama model with this manifest."""
    path = Path(STORE.name, "manifests/registry.ollama.ai/library/model/latest")
    if not path.exists():
        path.parent.mkdir(parents=True)
        Path(STORE.name, "blobs").mkdir()
        Path(STORE.name, "blobs", seeds.DIGEST.replace(":", "-")).write_bytes(next(seeds.ggufs()))
    path.write_bytes(manifest)
    return "ollama:model"


if __name__ == "__main__":
    covered = ["tokkit.formats", "tokkit.loading", "tokkit.spec.validation", "tokkit_plugins"]
    driver.run(
        "files",
        check,
        lambda: [*seeds.files(), seeds.OLLAMA_MANIFEST],
        max_length=6000,
        covered=covered,
        mutate=driver.mutate_json,
    )
