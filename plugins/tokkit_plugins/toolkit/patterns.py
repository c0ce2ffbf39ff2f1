"""Split patterns that several families build on, as their tokenizers were trained."""

__all__ = ["CONTRACTION", "GPT2", "PUNCTUATION", "SPACES", "WORD_PREFIX", "gpt4"]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
ASCII_CONTRACTION = r"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
"""llama.cpp's spelling, in which `'ſ` is no contraction."""
WORD_PREFIX = r"[^\r\n\p{L}\p{N}]?"
"""The one character, usually a space, that may stand before a word's letters."""
PUNCTUATION = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def canonical(pattern: str) -> str:
    """A pattern in this module's spelling, so that it can be compared with the ones here."""
    return pattern.replace("\r", r"\r").replace("\n", r"\n").replace(ASCII_CONTRACTION, CONTRACTION)


def gpt4(
    *,
    letters: str = r"\p{L}+",
    digits: str = r"\p{N}{1,3}",
    punctuation: str = PUNCTUATION + r"[\r\n]*",
    spaces: str = SPACES,
    contraction: str = CONTRACTION,
) -> str:
    """GPT-4's pattern, or one of the many that differ from it in a part."""
    return "|".join(filter(None, (contraction, WORD_PREFIX + letters, digits, punctuation, spaces)))
