"""`tokenize_corpus` on JSON Lines: its speed against `encode_batch`'s, and its peak memory.

Each measurement is a new process, so each starts with an empty word cache. A larger input repeats
the corpora. The clock runs from a loaded tokenizer to shards that are on the disk.
"""

import argparse
import json
import multiprocessing
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import tokkit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import corpora
from support import assets

MB = 1_000_000


def write_input(folder, path, size):
    with path.open("wb") as out:
        for source in cycle(sorted(folder.glob("*.jsonl"))):
            with source.open("rb") as lines:
                for line in lines:
                    out.write(line)
                    if out.tell() >= size:
                        return


def timed(work):
    wall, processor = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - processor


def peak_memory():
    """Bytes. On Linux, `getrusage` would count the parent's memory too."""
    if (status := Path("/proc/self/status")).exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_memory(source, path):
    tok = tokkit.load(source)
    with path.open("rb") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    tok.encode_batch(["Imports NumPy."])
    batch, wall, processor = timed(lambda: tok.encode_batch(texts))
    return (len(batch), len(batch.ids), int(batch.ids.sum())), wall, processor, None


def from_disk(source, path):
    tok = tokkit.load(source)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, "empty.txt").touch()
        tokkit.tokenize_corpus(tok, Path(folder, "empty.txt"), Path(folder, "imports"))
        corpus, wall, processor = timed(lambda: tokkit.tokenize_corpus(tok, path, folder))
        memory = peak_memory()
        total = sum(int(corpus.shard(n)[0].sum()) for n in range(corpus.shard_count))
    return (len(corpus), corpus.tokens, total), wall, processor, memory


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a folder of JSON Lines files")
    parser.add_argument("--vocabulary", default="llama-bpe", help="such as qwen2 or gpt-2")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=5, help="for the first size's speed")
    options = parser.parse_args()
    source, folder = assets.gguf(options.vocabulary), options.corpus or corpora.built()
    if not any(path.stat().st_size for path in folder.glob("*.jsonl")):
        raise SystemExit(f"{folder} holds no JSON Lines.")

    with tempfile.TemporaryDirectory() as scratch:
        path, size = Path(scratch, "input.jsonl"), options.megabytes[0]
        write_input(folder, path, size * MB)
        runs = [
            [alone(function, source, path) for function in (in_memory, from_disk)]
            for _ in range(options.repeats)
        ]
        if len({run[0] for pair in runs for run in pair}) > 1:
            raise SystemExit("The corpus does not hold encode_batch's ids.")
        print(f"{size} MB of JSON Lines, {options.vocabulary}, best of {options.repeats}")
        for clock, column in (("wall clock", 1), ("processor time", 2)):
            batch, corpus = (min(pair[side][column] for pair in runs) for side in (0, 1))
            print(
                f"  by {clock}: encode_batch {size / batch:.0f} MB/s, tokenize_corpus "
                f"{size / corpus:.0f} MB/s, ratio {batch / corpus:.2f}"
            )
        print(f"Peak memory at {size} MB: {max(pair[1][3] for pair in runs) / MB:.0f} MB")
        for size in options.megabytes[1:]:
            write_input(folder, path, size * MB)
            _, wall, _, memory = alone(from_disk, source, path)
            print(f"Peak memory at {size} MB: {memory / MB:.0f} MB ({size / wall:.0f} MB/s)")


if __name__ == "__main__":
    main()
