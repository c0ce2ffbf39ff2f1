"""Put a Spec's compiled stages together."""

from collections.abc import Iterable

import _tokkit_kernel as kernel

from tokkit import unicode
from tokkit.engine import steps
from tokkit.engine.added_tokens import normalized_forms
from tokkit.engine.interface import EncodeWord, Engine, RawText
from tokkit.engine.native.models import compile_model, takes_raw_bytes
from tokkit.engine.native.steps import chained, compile_steps, is_native
from tokkit.engine.seams import Seams
from tokkit.spec import BPE, AddedToken, Normalizer, Prepend, ScoredBPE, Spec, Split, Splitter

_ASCII_SPACES = ((0x09, 0x0D), (0x20, 0x20))


def runs_natively(stages: Iterable[Normalizer | Splitter]) -> bool:
    """Whether the kernel can run all of these stages."""
    return all(map(is_native, steps.lower(stages)))


class NativeEngine:
    """A Spec in the kernel."""

    encode_word: EncodeWord
    """The model alone, which is always native."""
    pipeline: Engine | None
    """The whole tokenizer, unless one of its stages needs Python."""

    def __init__(self, spec: Spec, *, cache_size: int) -> None:
        normalizers, splitters = steps.lower(spec.normalizers), steps.lower(spec.splitters)
        native = all(map(is_native, normalizers + splitters))
        # Spelling bytes as characters only for the model to look them up is wasted work.
        raw_bytes = splitters[-1:] == [steps.ByteMap()] and takes_raw_bytes(spec)
        if raw_bytes:
            splitters.pop()
        if not native:
            normalizers, splitters = [], []
        model = compile_model(spec, raw_bytes=raw_bytes)

        raw = [(token, token.text) for token in spec.added_tokens if not token.normalized]
        normalized = normalized_forms(spec)
        cut = _cache_position(spec, splitters)
        early, late = compile_steps(normalizers), compile_steps(splitters)
        first, before, after = chained(early), chained(late[:cut]), chained(late[cut:])
        pipeline = kernel.Pipeline(
            _compile_tokens(spec, raw),
            _compile_tokens(spec, normalized),
            first + before + after,
            len(first),
            len(first + before),
            model,
            any(isinstance(step, Prepend) and step.first_only for step in normalizers + splitters),
            spec.text_start == "normalized",
            cache_size,
        )
        links = [step.link() for step in early], [step.link() for step in late]
        seams = Seams(raw, links[0], normalized, links[1], model.separates)
        encoder = kernel.Encoder(pipeline, raw_bytes, RawText, seams)
        self.encode_word = encoder.encode_word
        self.pipeline = encoder if native else None
        self.seams = seams if native else None


def _cache_position(spec: Spec, splitters: list[steps.Step]) -> int:
    """How many steps run before words are looked up: the fewer the better, once words are short."""
    splits = {i + 1: step for i, step in enumerate(splitters) if isinstance(step, Split)}
    if steps.ByteMap() in splitters:
        good = [end for end in splits if end <= splitters.index(steps.ByteMap())]
    elif isinstance(spec.model, BPE | ScoredBPE):
        # Only words that no step will change again can be cut into the parts that BPE caches.
        good = []
    else:
        good = [end for end, step in splits.items() if step.behavior == "removed"] or list(splits)
    return max(good, default=len(splitters))


def _compile_tokens(spec: Spec, tokens: list[tuple[AddedToken, str]]) -> kernel.AddedTokens:
    # Of two tokens with one text, the first listed wins.
    by_text = {text: token for token, text in reversed(tokens) if text}
    needs_words = any(token.single_word for token, _ in tokens)
    return kernel.AddedTokens(
        [
            kernel.AddedToken(t.id, text, t.special, t.lstrip, t.rstrip, t.single_word)
            for text, t in by_text.items()
        ],
        spec.added_token_order == "longest",
        _ASCII_SPACES if spec.added_token_spaces == "ascii" else steps.white_space(),
        unicode.word_characters("16.0") if needs_words else (),
    )
