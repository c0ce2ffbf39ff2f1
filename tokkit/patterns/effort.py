"""Decide on which texts plain backtracking is sure to take linear time.

A loop that nothing after it can fail keeps what it consumes, so the match pays for it. Any other
loop may run far, give it all back and do the same one character on. If such a loop repeats a class,
its cost is bounded by the text's longest run of that class, which is quick to check.
"""

from math import inf

from tokkit import limits
from tokkit.patterns.tree import Atomic, Chars, Choice, Look, Node, Repeat, Sequence, can_be_empty


def risky_runs(root: Node) -> list[Repeat] | None:
    """Runs such that backtracking is cheap on any text without them, or `None` if none will do."""
    for length in (256, 64, 24):
        estimate = _Estimate(length)
        if estimate.steps(root, 0, sure=True)[0] <= limits.MAX_BACKTRACKING_STEPS:
            return [Repeat(loop, length, length) for loop in estimate.risky]
    return None


class _Estimate:
    def __init__(self, run: int) -> None:
        self.run = run
        self.risky: set[Chars] = set()

    def steps(self, node: Node, rest: float, *, sure: bool) -> tuple[float, bool]:
        """The most steps wasted on a node and on what follows, and whether they always match.

        `rest` and `sure` say the same of what follows alone.
        """
        match node:
            case Chars():
                return rest + 1, False
            case Sequence(parts):
                for part in reversed(parts):
                    rest, sure = self.steps(part, rest, sure=sure)
                return rest, sure
            case Choice(parts):
                options = [self.steps(part, rest, sure=sure) for part in parts]
                return sum(steps + 1 for steps, _ in options), any(sure for _, sure in options)
            case Atomic(body):
                steps, always = self.steps(body, 0, sure=sure)
                return steps + rest, always and sure
            case Look(body, behind) if not behind or isinstance(body, Chars):
                return self.steps(body, 0, sure=False)[0] + rest + 1, False
            case Repeat(body, least, most) if most == 1 or not can_be_empty(body):
                after = rest
                if most is not None:
                    for _ in range(most - least):
                        rest = self.steps(body, rest, sure=sure)[0] + after + 1
                elif sure:
                    rest += self.steps(body, 1, sure=True)[0]
                elif isinstance(body, Chars):
                    self.risky.add(body)
                    rest = self.run * (rest + 1)
                else:
                    return inf, False
                for _ in range(least):
                    rest, sure = self.steps(body, rest, sure=sure)
                return rest, sure
        return inf, False
