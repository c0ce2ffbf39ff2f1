"""`tokenizers` 1.0, the reference for version 2.0 of tokenizer.json, in a process of its own.

transformers needs the older release, so the two cannot share an environment.
"""

import atexit
import json
import subprocess
import sys
from functools import cache

from support import assets

VERSION = "1.0.1"

_WORKER = """
import json, sys
sys.path.insert(0, sys.argv[1])
from tokenizers import Tokenizer

def save(content):
    return Tokenizer.from_str(content).to_str()

def load(content):
    global tokenizer
    tokenizer = Tokenizer.from_str(content).compile()

def encode(text, options):
    encoding = tokenizer.encode(text, padding=None, truncation=None, **options)
    return encoding.ids, encoding.type_ids

def decode(ids, skip):
    return tokenizer.decode(ids, skip)

for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        print(json.dumps({"result": globals()[name](*arguments)}), flush=True)
    except BaseException as error:
        print(json.dumps({"error": repr(error)}), flush=True)
"""


class RefusedError(Exception):
    """`tokenizers` raised or panicked."""


@cache
def _worker():
    # With -I and -S it sees the standard library and the unpacked wheel, and nothing else.
    command = [sys.executable, "-I", "-S", "-c", _WORKER, assets.package("tokenizers", VERSION)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(worker.communicate)
    return worker


def _call(*request):
    print(json.dumps(request), file=_worker().stdin, flush=True)
    answer = json.loads(_worker().stdout.readline())
    if "error" in answer:
        raise RefusedError(answer["error"])
    return answer["result"]


def saved(content):
    """The text that it saves after it has read this tokenizer.json."""
    return _call("save", content)


def saved_repository(repository):
    """The path of a Hub repository's tokenizer.json, saved again."""

    def write(target):
        content = (assets.hub(repository) / "tokenizer.json").read_text(encoding="utf-8")
        target.write_text(saved(content), encoding="utf-8")

    return assets.cached(f"{repository.replace('/', '--')}-tokenizers-{VERSION}.json", write)


class Reference:
    """The tokenizer in the text of a tokenizer.json. Only the newest Reference may be used."""

    def __init__(self, content):
        _call("load", content)

    def tokenize(self, text, *, parse_special=False, add_special=False):
        """The ids and the type ids of a text, or of a list of two."""
        options = {"add_special_tokens": add_special, "encode_special_tokens": not parse_special}
        return _call("encode", text, options)

    def encode(self, text, **options):
        return self.tokenize(text, **options)[0]

    def decode(self, ids, *, skip_special=False):
        return _call("decode", ids, skip_special)
