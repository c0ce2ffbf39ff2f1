"""The plugins: finding them, and choosing among the formats and families that they bring."""

from tokkit.registry.choice import Registry, warn_of_passing_over
from tokkit.registry.discovery import DISABLE_VARIABLE, KINDS, Plugin, expect, how_to_disable

__all__ = [
    "DISABLE_VARIABLE",
    "KINDS",
    "Plugin",
    "Registry",
    "expect",
    "how_to_disable",
    "warn_of_passing_over",
]
