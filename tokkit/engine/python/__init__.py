"""The Python engine: each algorithm stated plainly, and a check on the kernel."""

from tokkit.engine.python.engine import PythonEngine
from tokkit.engine.python.pipeline import Normalization, normalize

__all__ = ["Normalization", "PythonEngine", "normalize"]
