"""Run a pattern on `regex`, over symbols, so that its own Unicode tables play no part."""

from collections import defaultdict
from time import process_time

from tokkit.patterns.alphabet import Alphabet
from tokkit.patterns.tree import Atomic, Chars, Choice, Look, Node, Repeat, Sequence, can_be_empty
from tokkit.unicode import union


class Backtracker:
    """Its methods take symbols, and raise `TimeoutError` after `seconds` of processor time."""

    def __init__(self, root: Node, alphabet: Alphabet) -> None:
        import regex

        self._can_be_empty = can_be_empty(root)
        self._compiled = regex.compile(f"({render(root, alphabet)})", regex.VERSION0)

    def find(self, symbols: str, seconds: float) -> list[tuple[int, int]]:
        if not self._can_be_empty:
            return [found.span() for found in self._compiled.finditer(symbols, timeout=seconds)]
        # Where `regex` would look for a longer match, Oniguruma moves on by a character.
        deadline = process_time() + seconds
        spans: list[tuple[int, int]] = []
        at = 0
        while at <= len(symbols):
            found = self._compiled.search(symbols, at, timeout=max(deadline - process_time(), 0))
            if not found:
                break
            start, end = found.span()
            if not spans or end > spans[-1][1]:
                spans.append((start, end))
            at = end if end > start else end + 1
        return spans

    def isolate(self, symbols: str, seconds: float) -> list[str]:
        """For a pattern that cannot match nothing."""
        return list(filter(None, self._compiled.split(symbols, timeout=seconds)))


def render(root: Node, alphabet: Alphabet) -> str:
    """The pattern over the alphabet's symbols, without flags or capturing groups."""
    members: defaultdict[int, list[int]] = defaultdict(list)
    for symbol, kind in enumerate(alphabet.kinds):
        while kind:
            members[kind & -kind].append(symbol)
            kind &= kind - 1
    classes = {ranges: _class(members[bit]) for ranges, bit in alphabet.bits.items()}

    def text(node: Node) -> str:
        match node:
            case Chars(ranges):
                return classes[ranges]
            case Sequence(parts):
                return "".join(map(text, parts))
            case Choice(parts):
                return f"(?:{'|'.join(map(text, parts))})"
            case Repeat(body, least, most, lazy):
                return f"(?:{text(body)}){{{least},{'' if most is None else most}}}{'?' * lazy}"
            case Atomic(body):
                return f"(?>{text(body)})"
            case Look(body, behind, negated):
                return f"(?{'<' * behind}{'!' if negated else '='}{text(body)})"

    return text(root)


def _class(symbols: list[int]) -> str:
    if not symbols:
        # Not `(?!)`, which has no width: a lookbehind may need to know it.
        return r"\U0010ffff"
    ranges = union(*(((symbol, symbol),) for symbol in symbols))
    return "[" + "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in ranges) + "]"
