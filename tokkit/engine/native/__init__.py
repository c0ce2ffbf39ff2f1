"""The native engine: compiles a Spec into the C++ kernel's tables."""

from tokkit.engine.native.engine import NativeEngine, runs_natively

__all__ = ["NativeEngine", "runs_natively"]
