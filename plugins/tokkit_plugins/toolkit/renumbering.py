"""A SentencePiece model cuts the text, and a separate vocab.json gives the pieces their ids."""

import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from tokkit import Spec, Tokenizer, TokkitError, load
from tokkit.spec import (
    BPE,
    ByteFallback,
    ByteLevel,
    Decoder,
    Join,
    PythonDecoder,
    PythonModel,
    Replace,
    bytes_to_piece,
)

__all__ = ["FUNCTIONS", "renumbered_sentencepiece"]

_UNKNOWN = "<unk>"


def renumbered_sentencepiece(
    model: bytes,
    vocabulary: bytes,
    *,
    target_model: bytes | None = None,
    language_code: tuple[str, str] | None = None,
    space_after: Collection[str] = (),
) -> Spec:
    """The `Spec` of a SentencePiece model with a vocab.json, as Marian and Speech2Text have.

    Give your family `functions=FUNCTIONS`, and add the control tokens with `conventions.frame`.

    SentencePiece may choose a piece that the vocabulary lacks, which then becomes `<unk>`. No
    built-in model does that, so the `Spec` has a Python model and a Python decoder.

    Args:
        model: The content of the SentencePiece file.
        vocabulary: The content of vocab.json, which maps each piece to its id.
        target_model: The SentencePiece file of a translation model's target language.
        language_code: The two texts around a language code, such as `(">>", "<<")`. A code at the
            very start of a text is one piece, and SentencePiece does not see it.
        space_after: The control tokens after which decoding writes a space.
    """
    pieces = _pieces_by_id(vocabulary)

    def stage(file: bytes, name: str) -> PythonModel:
        base64 = b64encode(file).decode()
        try:
            _sentencepiece(base64)  # A damaged file fails now, and not at the first text.
        except TokkitError as error:
            cause = str(error).removeprefix("<bytes>: ")
            raise TokkitError(f"the {name} that goes with it cannot be read: {cause}") from error
        arguments = {"model": base64, "language_code": language_code}
        unk_id = pieces.index(_UNKNOWN)
        return PythonModel(pieces=pieces, unk_id=unk_id, function=_cut, arguments=arguments)

    source = stage(model, "model")
    spaces = {"model": source.arguments["model"], "space_after": sorted(space_after)}
    decoders: list[Decoder] = [
        PythonDecoder(function=_restore_spaces, arguments=spaces),
        ByteFallback(),
        Join(),
        Replace(pattern=r"^\s+|\s+$", content=""),
    ]
    target = None if target_model is None else stage(target_model, "target model")
    return Spec(model=source, target_model=target, decoders=decoders)


def _pieces_by_id(vocabulary: bytes) -> list[str]:
    try:
        ids = json.loads(vocabulary)
    except (ValueError, RecursionError) as error:
        raise TokkitError(f"its vocabulary is not JSON ({error}). Download it again.") from error
    if not (
        isinstance(ids, dict)
        and all(type(id_) is int for id_ in ids.values())
        and sorted(ids.values()) == list(range(len(ids)))
        and _UNKNOWN in ids
    ):
        raise TokkitError(
            f"its vocabulary must have {_UNKNOWN}, and number its pieces from 0 without gaps or "
            "repeats. Check that it is the model's own."
        )
    return sorted(ids, key=ids.__getitem__)


class _SentencePiece:
    """A SentencePiece model that gives pieces, and not ids."""

    def __init__(self, file: bytes) -> None:
        spec = load(file, format="sentencepiece").spec
        self.pieces = frozenset(spec.model.pieces)
        self._model = Tokenizer(replace(spec, normalizers=()))
        # With a token for each byte, encoding and then decoding gives the normalized text.
        all_bytes = BPE(pieces=[bytes_to_piece(bytes([byte])) for byte in range(256)], merges=[])
        stages = [ByteLevel()]
        self._normalizer = Tokenizer(
            Spec(normalizers=spec.normalizers, splitters=stages, model=all_bytes, decoders=stages)
        )

    def cut(self, text: str) -> list[str]:
        """Text that the model does not know stays as it is, because vocab.json may have it."""
        text = self._normalizer.decode(self._normalizer.encode(text))
        tokens = self._model.tokenize(text)
        return [
            text[start:end] if id_ == self._model.unk_id else piece
            for id_, piece, (start, end) in zip(
                tokens.ids, tokens.pieces, tokens.offsets, strict=True
            )
        ]


@lru_cache
def _sentencepiece(base64: str) -> _SentencePiece:
    return _SentencePiece(b64decode(base64))


# Saved tokkit.json files hold the names and the arguments of the next two functions.


def _cut(
    text: str, vocabulary: Mapping[str, int], model: str, language_code: list[str] | None
) -> list[str]:
    if language_code and text.startswith(language_code[0]):
        code, closing, rest = text.partition(language_code[1])
        if closing:
            return [code + closing, *_sentencepiece(model).cut(rest)]
    return _sentencepiece(model).cut(text)


def _restore_spaces(pieces: list[str], model: str, space_after: list[str]) -> Iterator[str]:
    """After a control token, sentencepiece drops the leading `▁` of the pieces that it knows."""
    known, at_start = _sentencepiece(model).pieces, False
    for before, piece in pairwise(["", *pieces]):
        if before in space_after:
            at_start = True
            yield " "
        text = piece.removeprefix("▁") if at_start and piece in known else piece
        at_start = at_start and not text
        yield text.replace("▁", " ")


FUNCTIONS = (_cut, _restore_spaces)
"""The functions of the Python stages. List them in `Family.functions`, for tokkit.json."""
