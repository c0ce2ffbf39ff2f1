"""ByT5. Every byte is a token, so its folder has a config and no vocabulary."""

from tokkit import Family, Format, Source, Spec, hookimpl
from tokkit.spec import BPE, ByteLevel, bytes_to_piece
from tokkit_plugins.toolkit.classes import folder_format
from tokkit_plugins.toolkit.conventions import control_tokens, frame

TOKKIT_API_VERSION = 1

ROLES = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}


def build(source: Source) -> Spec:
    pieces = [*ROLES.values(), *(bytes_to_piece(bytes([byte])) for byte in range(256))]
    extra = {f"<extra_id_{n}>": 259 + n for n in range(source.config.get("extra_ids", 125))}
    model, stages = BPE(pieces=pieces, merges=[]), [ByteLevel()]
    spec = Spec(model=model, splitters=stages, decoders=stages, added_tokens=control_tokens(extra))
    return frame(spec, roles=ROLES, single="$A </s>", pair="$A </s> $B </s>", strip=True)


@hookimpl
def tokkit_formats() -> list[Format]:
    return [folder_format("byt5", "ByT5Tokenizer")]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="byt5", build=build)]
