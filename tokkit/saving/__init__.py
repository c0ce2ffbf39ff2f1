"""Writing a tokenizer in a format, and checking what that changes."""

from tokkit.saving.export import export, save

__all__ = ["export", "save"]
