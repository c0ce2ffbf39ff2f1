"""Split patterns: parsed once, then run by backtracking or as tables for the kernel."""

from tokkit.patterns.automaton import Automaton
from tokkit.patterns.pattern import Pattern, compile, escape

__all__ = ["Automaton", "Pattern", "compile", "escape"]
