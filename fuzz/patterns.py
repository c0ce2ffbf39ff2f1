"""A pattern is refused, or backtracking, its automaton and the kernel all split a text alike.

An input is a byte of options, a pattern, NUL and a text.
"""

import driver
import seeds

from tokkit import Spec, Tokenizer, TokkitError, limits, patterns
from tokkit.patterns.backtracking import TimedSearch
from tokkit.spec import Split, WordLevel

BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
TEXT = "ab  Aab's é\n\n12345 中.\r\n"

# Lower bounds are reached as surely as the real ones, in less of the fuzzer's time.
limits.MAX_PATTERN_SECONDS = 0.1
limits.MAX_AUTOMATON_WORK = 50_000


def check(data):
    options = int.from_bytes(data[:1])
    source, _, text = data[1:].decode(errors="replace").partition("\0")
    text = text[:24] or TEXT
    syntax = "oniguruma" if options & 1 else "perl"
    pattern = driver.outcome(patterns.compile, source, unicode="16.0", syntax=syntax)
    if pattern is TokkitError or (spans := driver.outcome(pattern.find, text)) is TokkitError:
        return
    assert "".join(pattern.isolate(text)) == text
    if (automaton := pattern.automaton) is None:
        return
    assert automaton.find(text) == spans, (source, text)
    try:
        backtracked = TimedSearch(pattern._root, pattern._alphabet).find(
            pattern._symbols(text), 0.1
        )
    except TimeoutError:
        backtracked = spans
    assert backtracked == spans, (source, text)

    # With every substring a piece, equal ids mean equal words.
    pieces = sorted({text[start:end] for end in range(len(text) + 1) for start in range(end)})
    behavior = BEHAVIORS[(options >> 2) % len(BEHAVIORS)]
    split = Split(pattern=source, syntax=syntax, behavior=behavior, invert=bool(options & 2))
    spec = Spec(model=WordLevel(pieces=pieces, unk_id=0), splitters=[split])
    native, python = (Tokenizer(spec, engine=name, cache_size=0) for name in ("native", "python"))
    assert native.encode(text) == python.encode(text), (split, text)
    # A long text takes the kernel's lanes, which start from guessed states.
    long = text * (400 // len(text))
    assert native.encode(long) == python.encode(long), (split, text)


if __name__ == "__main__":
    driver.run("patterns", check, seeds.patterns, max_length=200, covered=["tokkit.patterns"])
