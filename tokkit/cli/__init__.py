"""The `tokkit` command. Each subcommand is a module with a `command` and its `EXAMPLES`."""

from tokkit.cli.application import app, main

__all__ = ["app", "main"]
