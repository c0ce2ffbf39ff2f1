"""What tokkit raises and warns with."""


class TokkitError(Exception):
    """The base of every error about a file, a plugin, a template or an id."""


class TokkitWarning(UserWarning):
    """Something works, but perhaps not as its author meant. The message gives the remedy."""
