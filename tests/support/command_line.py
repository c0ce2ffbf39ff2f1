"""Run `tokkit` as a user does: in a process of its own, on pipes or on a terminal."""

import os
import pty
import subprocess
import sys
import tty

TOKKIT = (sys.executable, "-m", "tokkit")


def environment(**changes):
    """This process's variables without those that change how output looks."""
    looks = ("COLUMNS", "NO_COLOR", "FORCE_COLOR", "PYTHONUNBUFFERED", "PYTHONIOENCODING")
    kept = {name: value for name, value in os.environ.items() if name not in looks}
    return kept | {"TERM": "xterm-256color"} | changes


def piped(*arguments, stdin=b"", stdout=subprocess.PIPE, **variables):
    """The finished process, with its output in bytes."""
    return subprocess.run(
        [*TOKKIT, *arguments],
        input=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=environment(**variables),
        check=False,
    )


def on_terminal(*arguments, **variables):
    """What a terminal is sent. It must be short, since nothing reads before the end."""
    ours, theirs = pty.openpty()
    try:
        tty.setraw(theirs)
        finished = piped(*arguments, stdout=theirs, **variables)
        assert finished.returncode == 0, finished.stderr
        os.write(theirs, b"\0")
        received = b""
        while not received.endswith(b"\0"):
            received += os.read(ours, 1 << 16)
        return received[:-1].decode()
    finally:
        os.close(ours)
        os.close(theirs)
