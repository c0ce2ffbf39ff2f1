"""Qwen, and the byte-level BPEs that split as it does, with single digits."""

from tokkit import Claim, Family, Source, Spec, hookimpl
from tokkit_plugins.shared import byte_level, choice, ggml_bpe, templates
from tokkit_plugins.shared.ggml_bpe import Pre
from tokkit_plugins.shared.patterns import gpt4
from tokkit_plugins.shared.roles import Conventions, complete, with_fallback_template

_PATTERN = gpt4(digits=r"\p{N}")
_PATTERN_WITH_MARKS = gpt4(
    letters=r"[\p{L}\p{M}]+", digits=r"\p{N}", symbols=r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
)
_QWEN2 = Pre(splits=[_PATTERN], nfc=True)

NAMES = ggml_bpe.table(
    ("qwen2 deepseek-r1-qwen f2llmv2", _QWEN2),
    ("qwen35", Pre(splits=[_PATTERN_WITH_MARKS], nfc=True)),
    ("kormo domyn-edge megrez stablelm2 hunyuan solar-open grok-2", Pre(splits=[_PATTERN])),
)

_CONTROL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")


def _special_tokens() -> dict[str, int]:
    texts = [*_CONTROL, *(f"<|extra_{number}|>" for number in range(205))]
    return {text: id_ for id_, text in enumerate(texts, 151643)}


_RANKS = {
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": byte_level.Ranks(
        name="Qwen", pattern=_PATTERN, special_tokens=_special_tokens, nfc=True
    )
}
_OTHER_RANKS = byte_level.Ranks(name="", pattern=_PATTERN, nfc=True)

_CONVENTIONS = Conventions(
    roles={"eos": ("<|endoftext|>",), "eot": ("<|im_end|>",)},
    stops=("<|endoftext|>", "<|im_end|>"),
    template=templates.turns(
        before_role="<|im_start|>", after_role=r"\n", end=r"<|im_end|>\n", trim=False
    ),
    template_tokens=("<|im_start|>", "<|im_end|>"),
)


def _claim(source: Source) -> Claim | None:
    if byte_level.stated_patterns(source) in ([_PATTERN], [_PATTERN_WITH_MARKS]):
        return Claim(reason="it splits as Qwen does", specificity=50)
    if source.format == "vocab.json" and choice.declared_class(source) == "Qwen2Tokenizer":
        return Claim(reason="tokenizer_class is Qwen2Tokenizer", specificity=50)
    return ggml_bpe.claim(source, NAMES) or byte_level.claim_ranks(source, _RANKS)


def _build(source: Source) -> Spec:
    if (name := ggml_bpe.pre_name(source)) is not None:
        spec = ggml_bpe.build(source, NAMES.get(name, _QWEN2))
        return with_fallback_template(spec, _CONVENTIONS)
    if source.spec is not None:
        spec = source.spec
    elif source.format == "tiktoken":
        spec = byte_level.from_ranks(source, byte_level.known_ranks(source, _RANKS) or _OTHER_RANKS)
    elif source.format == "vocab.json":
        spec = byte_level.from_merges(source, _PATTERN, specials=_CONTROL, nfc=True)
    else:
        raise choice.unsupported(source, "qwen2")
    return complete(source, spec, _CONVENTIONS)


@hookimpl
def tokkit_families() -> list[Family]:
    return [
        Family(
            name="qwen2", claim=_claim, build=_build, gguf_pre="qwen2", other_gguf_pres=tuple(NAMES)
        )
    ]
