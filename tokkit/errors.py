"""What tokkit raises and warns with."""

from collections.abc import Iterator
from contextlib import contextmanager

_is_command_line = False
"""Not a context variable, because the threads that a command starts must see it too."""


class TokkitError(Exception):
    """The base of every error about a file, a plugin, a template or an id."""


class TokkitWarning(UserWarning):
    """Something works, but perhaps not as its author meant. The message gives the remedy."""


def wording(python: str, command_line: str) -> str:
    """The words of a message that suit its reader: a Python caller, or a user of `tokkit`.

    Call it as you make the message: `f"Pass {wording('force=True', '--force')}."`
    """
    return command_line if _is_command_line else python


@contextmanager
def worded_for_command_line() -> Iterator[None]:
    """Inside this block, `wording` gives the command line's words in the whole process."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before
