"""Warnings that point at the user's own code."""

import sys
import traceback
import warnings

from tokkit.errors import TokkitWarning


def warn_caller(text: str) -> None:
    """Warn at the line from which the user's program called tokkit."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    modules = ((level, frame.f_globals.get("__name__", "")) for level, (frame, _) in frames)
    level = next((level for level, name in modules if not name.startswith("tokkit.")), 1)
    warnings.warn(text, TokkitWarning, stacklevel=level)
