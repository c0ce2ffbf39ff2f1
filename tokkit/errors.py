"""What tokkit raises and warns with."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["TokkitError", "TokkitWarning", "python_or_cli"]

_is_command_line = False
"""Not a context variable, because the threads that a command starts must see it too."""


class TokkitError(Exception):
    """The base of every error about a file, a plugin, a template or an id."""


class TokkitWarning(UserWarning):
    """Something works, but perhaps not as its author meant. The message gives the remedy."""


def python_or_cli(python: str, command_line: str) -> str:
    """Gives `command_line` while the `tokkit` command runs, and `python` otherwise.

    Use it to name an option in an error or a warning, as in
    `f"Pass {python_or_cli('force=True', '--force')}."`. Call it when you make the message, and not
    on import.
    """
    return command_line if _is_command_line else python


@contextmanager
def worded_for_command_line() -> Iterator[None]:
    """Inside this block, `python_or_cli` gives the command line's words in the whole process."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before
