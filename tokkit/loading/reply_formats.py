"""Keeps the reply formats of `load`'s `plugins` with the tokenizer, for the reply parser.

They are stored as plain data in `Spec.metadata`, so they survive pickling and a tokkit.json.
"""

from dataclasses import asdict, replace
from typing import Any

from tokkit.errors import TokkitError
from tokkit.registry import Registry
from tokkit.spec import Spec
from tokkit.spec.replies import CallFormat, ReplyFormat

_KEY = "reply_formats"


def with_reply_formats(spec: Spec, registry: Registry) -> Spec:
    """Store the formats of the plugins that are not installed. The parser finds the others."""
    passed = [plugin for plugin in registry.plugins if not (plugin.distribution or plugin.error)]
    formats = [asdict(format) for plugin in passed for format in plugin.reply_formats]
    return replace(spec, metadata={**spec.metadata, _KEY: formats}) if formats else spec


def stored_reply_formats(spec: Spec) -> list[ReplyFormat]:
    """The formats that `with_reply_formats` has stored."""
    try:
        return [_restored(fields) for fields in spec.metadata.get(_KEY, ())]
    except (AttributeError, TypeError, ValueError) as error:
        raise TokkitError(
            f"{_KEY} in this tokenizer's metadata is invalid ({error}). Save the tokenizer again."
        ) from None


def _restored(fields: dict[str, Any]) -> ReplyFormat:
    import msgspec

    if fields.get("calls") is not None:
        fields = fields | {"calls": CallFormat(**fields["calls"])}
    # The constructors fill in the defaults, and msgspec checks the types.
    return msgspec.convert(asdict(ReplyFormat(**fields)), ReplyFormat)
