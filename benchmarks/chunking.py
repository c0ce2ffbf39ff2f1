"""`tokkit.chunk` against semchunk, chonkie and LangChain's splitter, at one budget.

Each peer is tried with each fast tokenizer, and its best time is shown. Every run is a new process
on one core, and is timed by processor time. A peer's budget leaves room for BOS and EOS.
`tokenizers` then encodes every chunk alone, to count those that are too long.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from harness.tools import OPENERS

TOKENIZERS = ("gigatoken", "fastokens", "tokie")
JOINED = 8
"""Texts of the corpus, about 8,000 characters each, in one document."""


def _tokkit(path, _, budget):
    import tokkit

    tok = tokkit.load(path)
    return lambda text: [each.text for each in tokkit.chunk(tok, text, budget)]


def _semchunk(path, tokenizer, budget):
    import semchunk

    return semchunk.chunkerify(_counter(path, tokenizer), budget)


def _chonkie_recursive(path, tokenizer, budget):
    from chonkie import RecursiveChunker

    counter = _tokie(path) if tokenizer == "tokie" else _counter(path, tokenizer)
    chunker = RecursiveChunker(counter, chunk_size=budget)
    return lambda text: [each.text for each in chunker.chunk(text)]


def _chonkie_token(path, tokenizer, budget):
    from chonkie import TokenChunker
    from chonkie.tokenizer import AutoTokenizer

    class Adapter(AutoTokenizer):
        def decode_batch(self, rows):
            return list(map(self.decode, rows))

    tok = _tokie(path) if tokenizer == "tokie" else Adapter(OPENERS[tokenizer](path, 1))
    chunker = TokenChunker(tok, chunk_size=budget)
    return lambda text: [each.text for each in chunker.chunk(text)]


def _langchain(path, tokenizer, budget):
    from langchain_text_splitters import RecursiveCharacterTextSplitter as Splitter

    count = _counter(path, tokenizer)
    return Splitter(chunk_size=budget, chunk_overlap=0, length_function=count).split_text


def _tokie(path):
    """chonkie takes this tokenizer as it is, and then counts in batches."""
    import tokie

    return tokie.Tokenizer.from_json(path)


def _counter(path, tokenizer):
    """The tokenizer's fastest way to count."""
    if tokenizer == "tokie":
        return _tokie(path).count_tokens
    encode = OPENERS[tokenizer](path, 1).flat
    return lambda text: len(encode(text))


CHUNKERS = {
    "tokkit": _tokkit,
    "semchunk": _semchunk,
    "chonkie RecursiveChunker": _chonkie_recursive,
    "chonkie TokenChunker": _chonkie_token,
    "LangChain": _langchain,
}


def work():
    """One run, in its own process: the job comes as JSON, and the result goes as JSON."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    chunker, arguments, (first, *documents) = json.load(sys.stdin)
    cut = CHUNKERS[chunker](*arguments)
    cut(first)
    start = time.process_time()
    chunks = [each for document in documents for each in cut(document)]
    print(json.dumps([time.process_time() - start, chunks]))


def run(python, chunker, arguments, documents):
    """The seconds and the chunks, or None if the tokenizer cannot open this vocabulary."""
    done = subprocess.run(
        [python, __file__, "--work"],
        input=json.dumps([chunker, arguments, documents]),
        env=os.environ | {"RAYON_NUM_THREADS": "1", "FASTOKENS_BPE_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        print(f"{chunker}, {arguments[1]}: {done.stderr.splitlines()[-1:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def documents_of(path, count):
    with path.open(encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in itertools.islice(file, count * JOINED)]
    return ["".join(texts[at : at + JOINED]) for at in range(0, len(texts), JOINED)]


def rows(path, documents, options):
    """For each chunker: its name, its best tokenizer, its seconds, its chunks, those too long."""
    from tokenizers import Tokenizer

    reference = Tokenizer.from_file(path)
    room = options.max_tokens - len(reference.encode(""))
    for chunker in CHUNKERS:
        jobs = [(options.peers, name, room) for name in TOKENIZERS]
        if chunker == "tokkit":
            jobs = [(sys.executable, "tokkit", options.max_tokens)]
        results = [
            (*result, name)
            for python, name, budget in jobs * options.runs
            if (result := run(python, chunker, (path, name, budget), documents))
        ]
        seconds, chunks, name = min(results)
        over = sum(len(each) > options.max_tokens for each in reference.encode_batch_fast(chunks))
        yield chunker, name, seconds, len(chunks), over


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from harness import corpora, vocabularies

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has peers.txt")
    parser.add_argument("--max-tokens", type=int, default=512)
    parser.add_argument("--documents", type=int, default=40)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--vocabularies", nargs="+", default=["llama3", "bert"])
    parser.add_argument("--corpora", nargs="+", default=["english", "cjk"])
    options = parser.parse_args()

    print("| Text | Chunker | Tokenizer | MB/s | tokkit's lead | Chunks | Too long |")
    print("|---|---|---|---|---|---|---|")
    for vocabulary, corpus in itertools.product(options.vocabularies, options.corpora):
        documents = documents_of(corpora.built() / f"{corpus}.jsonl", options.documents)
        megabytes = len("".join(documents[1:]).encode()) / 1e6
        found = list(rows(str(vocabularies.file(vocabulary, "json")), documents, options))
        for chunker, tokenizer, seconds, chunks, over in found:
            speed = f"{megabytes / seconds:.1f} | {seconds / found[0][2]:.1f}x"
            text = f"{vocabulary}, {corpus}"
            print(f"| {text} | {chunker} | {tokenizer} | {speed} | {chunks:,} | {over:,} |")


if __name__ == "__main__":
    work() if sys.argv[1:] == ["--work"] else main()
