"""The engines, which run a Spec: a C++ kernel, and the same algorithms in Python."""

from functools import cache
from importlib.util import find_spec
from typing import Any

from tokkit.errors import TokkitError, python_or_cli

KERNEL_INTERFACE = 7
"""Goes up, here and in kernel/bindings.cpp, whenever what passes between the two changes."""


@cache
def has_kernel() -> bool:
    """Whether this installation was built with the C++ kernel."""
    return find_spec("_tokkit_kernel") is not None


def load_kernel() -> Any:
    """The kernel's module, checked to be the one that goes with this Python code."""
    try:
        import _tokkit_kernel
    except ImportError as error:
        raise TokkitError(
            f"The native engine is not available ({error}). Install tokkit again on a machine "
            "with a C++20 compiler, or pass "
            + python_or_cli('engine="python".', "--engine python.")
        ) from error
    if _tokkit_kernel.INTERFACE != KERNEL_INTERFACE:
        raise TokkitError(
            f"{_tokkit_kernel.__file__} was built for another version of tokkit. "
            "Install tokkit again to rebuild it."
        )
    return _tokkit_kernel
