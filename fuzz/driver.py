"""Run a target under libFuzzer, and keep one input for each distinct way in which it fails."""

import gc
import json
import random
import re
import sys
import traceback
import warnings
from pathlib import Path
from types import FunctionType

import atheris

ROOT = Path(__file__).resolve().parent.parent
SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*"|-?\d[\d.]*|true|false|null|\[[^][]*\]|\{[^{}]*\}')
ODD = [None, True, 0, -1, 1.5, 70_000, 2**32, 2**64, 1e999, "", " ", "\0", "\ud800", [], {}, [[]]]


def instrument(*packages):
    """Give the fuzzer the coverage of every function that is loaded from these packages."""
    for function in [each for each in gc.get_objects() if type(each) is FunctionType]:
        wanted = (function.__module__ or "").startswith(packages)
        # What dataclasses and decorators generate is no code of ours.
        if wanted and Path(function.__code__.co_filename).is_relative_to(ROOT):
            atheris.instrument_func(function)


def run(name, check, seeds, *, max_length, covered=(), mutate=None):
    """Fuzz `check(data)`. Arguments are libFuzzer's flags, or files to check once each."""
    warnings.simplefilter("ignore")
    if files := [argument for argument in sys.argv[1:] if not argument.startswith("-")]:
        for file in files:
            check(Path(file).read_bytes())
        return

    corpus, findings = (ROOT / "build/fuzz" / part for part in (f"{name}-corpus", "findings"))
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    for index, seed in enumerate(seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    instrument(*covered)
    seen = set()

    def keep_going(data):
        try:
            check(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{name}-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if place not in seen:
                seen.add(place)
                (findings / place).write_bytes(data)
                print(f"FINDING {place}\n{traceback.format_exc()[-3000:]}", flush=True)

    flags = [f"-max_len={max_length}", f"-artifact_prefix={findings}/{name}-", "-timeout=60"]
    flags += ["-rss_limit_mb=4096", "-print_final_stats=1", "-len_control=0"]
    flags += ["-report_slow_units=60"]
    mutator = {"custom_mutator": mutate} if mutate else {}
    atheris.Setup([sys.argv[0], *flags, *sys.argv[1:], str(corpus)], keep_going, **mutator)
    atheris.Fuzz()


def mutate_json(data, max_size, seed):
    """Changing bytes nearly always breaks JSON, so most of the time change a whole value."""
    choose = random.Random(seed)
    values = list(SCALAR.finditer(data)) if data[:1] == b"{" and seed % 4 else []
    if not values:
        return atheris.Mutate(data, max_size)
    old = choose.choice(values)
    new = choose.choice([json.dumps(choose.choice(ODD)).encode(), choose.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


def outcome(function, *arguments, **options):
    """The result, or the class TokkitError for a refusal. Any other error is a finding."""
    from tokkit import TokkitError

    try:
        return function(*arguments, **options)
    except TokkitError as error:
        # Loading also wraps what a reader did not expect, which names no cause.
        if isinstance(error.__cause__, LookupError | TypeError | AttributeError | MemoryError):
            raise error.__cause__ from None
        return TokkitError
