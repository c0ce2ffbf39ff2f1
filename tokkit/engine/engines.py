"""The choice between the kernel and the Python engine, for one Spec."""

from typing import TYPE_CHECKING

from tokkit.engine import load_kernel
from tokkit.engine.interface import Accept, Engine, Trace
from tokkit.lazy import cached_property
from tokkit.spec import PythonModel, Spec

if TYPE_CHECKING:
    from tokkit.engine.native import NativeEngine
    from tokkit.engine.python import PythonEngine


class Engines:
    """Runs a valid Spec: in the kernel if `native`, and in Python where the kernel cannot."""

    def __init__(self, spec: Spec, *, native: bool, cache_size: int) -> None:
        self.spec = spec
        self.native = native
        self.cache_size = cache_size
        self._kernel: NativeEngine | None = None
        if native and not isinstance(spec.model, PythonModel):
            load_kernel()
            from tokkit.engine import native as kernel

            self._kernel = kernel.NativeEngine(spec, cache_size=cache_size)
        self.fastest: Engine = (self._kernel and self._kernel.pipeline) or self.python

    def trace(self, text: str, parse_special: bool, accept: Accept | None = None) -> Trace:
        """A text's ids with their offsets. An added token matches only where `accept` agrees."""
        return self.fastest.trace(text, bool(parse_special), accept)

    def find_seam(self, text: str, start: int) -> int:
        """A position after `start` where the text can be cut without changing its ids, or 0."""
        found = self._kernel and self._kernel.seams and self._kernel.seams.find(text, start)
        # Only the Python engine can see through a character map that takes the longest match.
        return found or self.python.seams.find(text, start)

    def for_spec(self, spec: Spec) -> "Engines":
        """Engines with the same settings for another Spec."""
        return Engines(spec, native=self.native, cache_size=self.cache_size)

    @cached_property
    def python(self) -> "PythonEngine":
        """Beside the kernel, it runs the stages that need Python."""
        from tokkit.engine.python import PythonEngine

        model = self._kernel.model if self._kernel else None
        return PythonEngine(self.spec, cache_size=self.cache_size, native_model=model)
