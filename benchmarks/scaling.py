"""How time and memory grow from 1 MB to 10 MB of one long run, and over a million calls.

Linear growth is a ratio of 10. Each text is encoded in a forked process with an empty cache, on
one thread, and the time is processor time. It needs Linux, for the peak of resident memory.
"""

import argparse
import ctypes
import multiprocessing
import random
import re
import sys
import time
import tracemalloc
from pathlib import Path

import tokkit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import runs

MB = 1_000_000
NEAR_LINEAR = 25
"""The highest ratio that passes. A logarithm and cache misses add to 10; a square gives 100."""
FLAT = 8 * MB
"""The most that memory may rise in the second half of the calls above its peak in the first."""
LETTERS = str.maketrans("0123456789", "ghilmnorst")


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def start_watching_memory():
    """Gives what is in use now. Freed memory goes back first, or it would hide what is needed."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def forked(function, *arguments):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function(*arguments)))
    child.start()
    theirs.close()
    result = ours.recv()
    child.join()
    return result


def cost(tokenizer, text):
    before, start = start_watching_memory(), time.process_time()
    tokenizer.encode(text, parse_special=True)
    return time.process_time() - start, memory("VmHWM") - before


def traced_peak(tokenizer, text):
    tracemalloc.start()
    tokenizer.encode(text, parse_special=True)
    return tracemalloc.get_traced_memory()[1]


def growth(tokenizer, kind, size, repeats):
    """A row of the table, and whether it passes."""
    costs, lengths = [], (size // 10, size)
    texts = [runs.run(kind, length, tokenizer) for length in lengths]
    for length, text in zip(lengths, texts, strict=True):
        seconds, peaks = zip(*(forked(cost, tokenizer, text) for _ in range(repeats)), strict=True)
        # A peak below the text's own size is noise.
        costs.append((min(seconds), max(min(peaks), length)))
    (short_time, short_peak), (long_time, long_peak) = costs
    if tokenizer.engine == "python" and long_peak / short_peak > NEAR_LINEAR:
        # Small objects first fill the gaps that loading left, which hides the shorter text's
        # peak. Counting them is exact, but slow.
        short_peak = max(short_peak, forked(traced_peak, tokenizer, texts[0]))
    ratios = long_time / short_time, long_peak / short_peak
    cells = f"{ratios[0]:.1f} | {ratios[1]:.1f} | {long_time:.2f} | {long_peak / MB:.0f}"
    return cells, max(ratios) <= NEAR_LINEAR


def peaks_over_calls(tokenizer, calls):
    """The peak of memory after each quarter of the calls. Every text has two new words."""
    draw, before, peaks = random.Random(0), start_watching_memory(), []
    for _ in range(4):
        for _ in range(calls // 4):
            word = f"{draw.getrandbits(64):016x}".translate(LETTERS)
            tokenizer.decode(tokenizer.encode(f"the {word[:7]} and {word[7:]}"))
        peaks.append(memory("VmHWM") - before)
    return peaks


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (
        ("engine", ["native", "python"]),
        ("family", list(runs.SOURCES)),
        ("run", [*runs.KINDS, "calls"]),
    ):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--megabytes", type=float, default=10, help="the longer text's size")
    parser.add_argument("--repeats", type=int, default=2, help="the best counts")
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--cache-size", type=int, default=16 << 20, help="bytes, for the calls")
    return parser.parse_args()


def main():
    given, failures, flat = options(), 0, []
    print("| Engine | Family | Run | Time ratio | Memory ratio | Seconds | Peak MB | Passes |")
    print("|---" * 8 + "|")
    for engine in given.engine:
        for family in given.family:
            tokenizer = tokkit.load(runs.SOURCES[family](), engine=engine)
            # Tables that are built on first use would flatter the ratios.
            tokenizer.encode("warm é中 a\u0301 " * 2000 + "long" * 50, parse_special=True)
            for kind in (kind for kind in given.run if kind != "calls"):
                cells, passes = growth(tokenizer, kind, int(given.megabytes * MB), given.repeats)
                print(f"| {engine} | {family} | {kind} | {cells} | {passes} |", flush=True)
                failures += not passes
            if "calls" in given.run:
                small = tokkit.Tokenizer(tokenizer.spec, engine=engine, cache_size=given.cache_size)
                small.decode(small.encode("warm"))
                peaks = forked(peaks_over_calls, small, given.calls)
                passes = peaks[3] - peaks[1] <= FLAT
                cells = ", ".join(f"{peak / MB:.0f}" for peak in peaks)
                flat.append(f"| {engine} | {family} | {cells} | {passes} |")
                failures += not passes
    if flat:
        print(
            f"\n| Engine | Family | Peak MB after each quarter of {given.calls:,} calls | Passes |"
        )
        print("|---" * 4 + "|", *flat, sep="\n")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
