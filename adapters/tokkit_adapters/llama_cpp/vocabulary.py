"""Checks that each id stands for the same piece in the tokenizer and in the model."""

import re
from itertools import zip_longest

from tokkit import PieceKind, Source, Tokenizer, TokkitError
from tokkit.spec import bytes_to_piece, pieces_by_id

_PLACEHOLDER = re.compile(
    r"[<\[]\W?(?:control|dummy|empty|extra(?!_id)|pad|place▁?holder|reserved|special|unused)"
    r"[a-z_▁]*\d+\W?[>\]]",
    re.IGNORECASE,
)
"""The names of unused ids: `[PAD151900]`, `<|reserved_special_token_3|>`."""


def check(tokenizer: Tokenizer, model: Source, label: str) -> None:
    """Raise a TokkitError that names the first id on which the two disagree, and both sizes."""
    ours = pieces_by_id(tokenizer.spec)
    pairs = enumerate(zip_longest(ours, model.pieces, fillvalue=""))
    unequal = [(id_, our, their) for id_, (our, their) in pairs if our != their]
    our_texts = {our for _, our, _ in unequal}
    # A token that both have at different ids has moved, which must not pass as a renaming.
    moved = {their for _, _, their in unequal if their in our_texts and not _is_placeholder(their)}
    added = {token.id for token in tokenizer.spec.added_tokens}

    for id_, our, their in unequal:
        if id_ >= len(model.pieces):
            agree = not our
        elif our and _is_same_piece(our, their, tokenizer.token_bytes(id_), model):
            agree = True
        else:
            kind = model.kinds[id_] if model.kinds else PieceKind.NORMAL
            unused_in_model = _is_placeholder(their) or kind == PieceKind.UNUSED
            added_in_model = kind in (PieceKind.CONTROL, PieceKind.USER_DEFINED)
            unused_here = _is_placeholder(our)
            renamed = (unused_in_model and (unused_here or id_ in added)) or (
                our and unused_here and added_in_model
            )
            agree = bool(renamed) and not moved & {our, their}
        if not agree:
            raise TokkitError(
                f"{label}: the tokenizer's ids are not this model's. The first difference is id "
                f"{id_}: {_shown(their)} in the model, {_shown(our)} in the tokenizer. "
                f"{sizes(tokenizer, model)} Pass the tokenizer that the model was converted from."
            )


def sizes(tokenizer: Tokenizer, model: Source) -> str:
    return f"The model has {len(model.pieces)} ids and the tokenizer {tokenizer.vocab_size}."


def _is_placeholder(piece: str) -> bool:
    return not piece or _PLACEHOLDER.fullmatch(piece) is not None


def _is_same_piece(our: str, their: str, data: bytes, model: Source) -> bool:
    """Whether the GGUF has the same piece, in its own spelling."""
    if model.model == "bert":
        return their == (our[2:] if our.startswith("##") else f"▁{our}")
    # llama.cpp reads a piece only as far as a NUL.
    if their.replace("▁", " ") == our.partition("\0")[0].replace("▁", " "):
        return True
    if model.model == "gpt2":
        return their == bytes_to_piece(data)
    return their.replace("▁", " ").encode() == data != b""


def _shown(piece: str) -> str:
    return repr(piece[:80]) if piece else "no token"
