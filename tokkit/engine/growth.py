"""Estimate how much longer a row of stages can make a text, without running them.

Stages that each lengthen the last one's output multiply: 64 that double a letter would fill any
memory from one character. A replacement multiplies only with those whose output it can match, so
a long list of unrelated ones is harmless.
"""

from collections.abc import Iterable

from tokkit import limits
from tokkit.engine.steps import pattern_of
from tokkit.errors import TokkitError
from tokkit.spec import (
    BertNormalizer,
    ByteLevel,
    CTCDecoder,
    Decoder,
    Join,
    Lowercase,
    Metaspace,
    Normalizer,
    Precompiled,
    Prepend,
    Replace,
    Spec,
    Splitter,
    SuffixDecoder,
    UnicodeForm,
    WordPieceDecoder,
)

Stage = Normalizer | Splitter | Decoder

# The longest decompositions: U+1F82 canonically, and U+FDFA for compatibility.
_CANONICAL, _COMPATIBLE = 4, 18


def check_growth(spec: Spec) -> None:
    """Raise a TokkitError if the Spec's stages might make a text too long."""
    for name, row in (
        ("normalizers and splitters", (*spec.normalizers, *spec.splitters)),
        ("decoders", spec.decoders),
    ):
        if estimate(row, decoding=name == "decoders") > limits.MAX_GROWTH:
            raise TokkitError(
                f"invalid tokenizer: its {name} might make a text over {limits.MAX_GROWTH:,} "
                "times as long. Leave out those that lengthen what another has written."
            )


def estimate(stages: Iterable[Stage], *, decoding: bool) -> float:
    """The largest product of the factors of stages that can feed one another."""
    # The growth that may lie behind any character, and behind those that a Replace has written.
    behind_any = 1.0
    behind: dict[str, float] = {}
    decomposed = 1
    for stage in stages:
        if isinstance(stage, Replace):
            pattern = pattern_of(stage)
            fed = (g for c, g in behind.items() if not pattern.shortest or pattern.may_match(c))
            size = len(stage.content)
            # An empty match can stand on both sides of a character.
            factor = size / pattern.shortest if pattern.shortest else 2 * size + 1
            grown = max([behind_any, *fed]) * max(factor, 1)
            behind |= {char: max(grown, behind.get(char, 0)) for char in stage.content}
        else:
            behind_any, behind = max([behind_any, *behind.values()]), {}
            behind_any *= _decoding_factor(stage) if decoding else _factor(stage)
        # Decomposing again changes nothing, until a stage writes something to decompose.
        depth = _decomposition(stage)
        behind_any *= max(depth / decomposed, 1)
        decomposed = 1 if _writes_composites(stage) else max(depth, decomposed)
    return max([behind_any, *behind.values()])


def _factor(stage: Stage) -> int:
    """The most characters that one becomes, apart from being decomposed."""
    match stage:
        case Prepend():
            return 1 + len(stage.text)
        case Precompiled():
            replacements = stage.charsmap[4 + int.from_bytes(stage.charsmap[:4], "little") :]
            return max(1, *map(len, replacements.decode(errors="replace").split("\0")))
        case ByteLevel():
            return 4 + stage.add_prefix_space
        case Metaspace():
            return 1 + (stage.prepend != "never")
        case BertNormalizer():
            return 3 if stage.pad_chinese else 1 + stage.lowercase
        case Lowercase():
            return 1 if stage.simple else 2
    return 1


def _decoding_factor(stage: Stage) -> int:
    match stage:
        case Join():
            return 1 + len(stage.separator)
        case WordPieceDecoder():
            return 2
        case SuffixDecoder(suffix="") | CTCDecoder(word_delimiter=""):
            return 3
    return 1


def _decomposition(stage: Stage) -> int:
    match stage:
        case UnicodeForm():
            return _COMPATIBLE if "K" in stage.form else _CANONICAL
        case BertNormalizer(strip_accents=True):
            return _CANONICAL
    return 1


def _writes_composites(stage: Stage) -> bool:
    match stage:
        case Replace(content=text) | Prepend(text=text) | Metaspace(replacement=text):
            return not text.isascii()
    return isinstance(stage, Precompiled | ByteLevel)
