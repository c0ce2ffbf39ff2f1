"""`tokkit inspect`."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from tokkit.cli import options, output
from tokkit.errors import TokkitWarning

if TYPE_CHECKING:
    from tokkit.inspection.description import Description

EXAMPLES = (
    "tokkit inspect HuggingFaceTB/SmolLM2-135M-Instruct",
    "tokkit inspect model.gguf --json",
)

_UNKNOWN_TEXT = {
    "bytes": "is spelt in bytes",
    "unknown token": "becomes the unknown token",
    "dropped": "is dropped",
}


@options.takes_tokenizer
def command(source: options.TokenizerSource, as_json: options.Json = False) -> None:
    """Explain a tokenizer, and warn of what looks wrong.

    The warnings are part of the report, and leave the exit status at 0.
    """
    from tokkit.inspection.description import describe

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TokkitWarning)
        facts = describe(source.load())
    found = dict.fromkeys([*(str(warning.message) for warning in caught), *facts.warnings])
    facts = replace(facts, warnings=[output.with_options(message) for message in found])
    if as_json:
        output.as_json(asdict(facts))
        return
    for heading, content in _settings(facts):
        output.line(f"{heading:14}{content}")
    output.line("")
    for stage in facts.stages:
        reason = f"  <- {stage.reason}" if stage.reason else ""
        output.line(f"{stage.kind:14}{stage.engine}  {stage.summary}{reason}")
    if facts.warnings:
        output.line("")
    for message in facts.warnings:
        output.line(f"warning: {message}")


def _settings(facts: "Description") -> Iterator[tuple[str, str]]:
    def tokens(ids: Iterable[int]) -> str:
        return ", ".join(f"{facts.pieces[id_] or ''} {id_}".lstrip() for id_ in ids) or "none"

    def because(field: str) -> str:
        return f" ({facts.origins[field]})" if field in facts.origins else ""

    yield "format", facts.format or "none"
    yield "family", (facts.family or "none") + because("family")
    yield (
        "vocabulary",
        f"{facts.vocab_size:,} ids; text without a piece {_UNKNOWN_TEXT[facts.unknown_text]}",
    )
    for role, added in (("bos", facts.opening_ids), ("eos", facts.closing_ids)):
        if added:
            yield role.upper(), f"{tokens(added)}, added{because(f'add_{role}')}"
        elif role in facts.roles:
            yield role.upper(), f"{tokens([facts.roles[role]])}, not added{because(f'add_{role}')}"
        else:
            yield role.upper(), "none"
    for role, id_ in facts.roles.items():
        if role not in ("bos", "eos"):
            yield role, tokens([id_])
    yield "stop tokens", tokens(facts.stop_ids) + (because("stop_ids") if facts.stop_ids else "")
    if facts.chat_templates:
        yield "templates", ", ".join(facts.chat_templates) + because("chat_templates")
    else:
        yield "templates", "the family's fallback" if facts.has_fallback_template else "none"
