"""ByT5. Every byte is a token, so its folder has a config and no vocabulary."""

from tokkit import Family, Format, Source, Spec, hookimpl
from tokkit.spec import BPE, AddedToken, ByteLevel, Slot, bytes_to_piece

TOKKIT_API_VERSION = 1

CONTROLS = ["<pad>", "</s>", "<unk>"]


def build(source: Source) -> Spec:
    pieces = [*CONTROLS, *(bytes_to_piece(bytes([byte])) for byte in range(256))]
    tokens = [
        AddedToken(id=id_, text=text, special=True, lstrip=True, rstrip=True)
        for id_, text in enumerate(CONTROLS)
    ]
    for number in range(source.config.get("extra_ids", 125)):
        tokens.append(AddedToken(id=259 + number, text=f"<extra_id_{number}>", special=True))
    return Spec(
        model=BPE(pieces=pieces, merges=[]),
        splitters=[ByteLevel()],
        decoders=[ByteLevel()],
        added_tokens=tokens,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        add_eos=True,
        pair_template=[Slot(content=content) for content in ("A", 1, "B", 1)],
    )


@hookimpl
def tokkit_formats() -> list[Format]:
    byt5 = Format(
        name="byt5",
        matches_config=lambda config: config.get("tokenizer_class") == "ByT5Tokenizer",
        filenames=["tokenizer_config.json", "config.json"],
        read=lambda file: Source(),
    )
    return [byt5]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="byt5", build=build)]
