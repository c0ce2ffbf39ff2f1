from tokkit_plugins.toolkit import classes as choice

__all__ = ["choice"]
