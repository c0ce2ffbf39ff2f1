"""The steps that rewrite text."""

from tokkit.engine import steps
from tokkit.engine.python.rewriters.editing import Prepender, Replacer, Stripper
from tokkit.engine.python.rewriters.forms import FormRewriter
from tokkit.engine.python.rewriters.function import FunctionRewriter
from tokkit.engine.python.rewriters.precompiled import PrecompiledRewriter
from tokkit.engine.python.rewriters.rewriter import Rewriter, Span
from tokkit.engine.python.rewriters.tables import ByteMapper, CharMapper
from tokkit.spec import Precompiled, Prepend, PythonNormalizer, Replace, Strip, UnicodeForm

__all__ = ["Rewriter", "Span", "build_rewriter"]


def build_rewriter(step: steps.TextStep) -> Rewriter:
    match step:
        case steps.CharMap():
            return CharMapper(step)
        case steps.ByteMap():
            return ByteMapper()
        case UnicodeForm():
            return FormRewriter(step)
        case Precompiled():
            return PrecompiledRewriter(step)
        case Replace():
            return Replacer(step)
        case Strip():
            return Stripper(step)
        case Prepend():
            return Prepender(step)
        case PythonNormalizer():
            return FunctionRewriter(step)
