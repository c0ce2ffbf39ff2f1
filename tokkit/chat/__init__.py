"""Chat templates: from messages to a prompt, its ids and its assistant mask."""

from tokkit.chat.prompter import Prompter

__all__ = ["Prompter"]
