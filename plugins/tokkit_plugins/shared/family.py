"""A whole family for a byte-level BPE, from a description of its model."""

from collections.abc import Callable, Collection, Mapping

from tokkit import Claim, Family, Source, Spec
from tokkit_plugins.shared import byte_level, choice, ggml_bpe
from tokkit_plugins.shared.roles import Conventions, apply_conventions, with_fallback_template


def byte_level_family(
    name: str,
    *,
    pre_names: Mapping[str, ggml_bpe.PreTokenizer],
    ranks: byte_level.RankFile,
    ranks_sha256: str,
    control_tokens: Collection[str],
    conventions: Conventions,
    claim: Callable[[Source], Claim | None],
) -> Family:
    """A family that builds its model from a GGUF, a rank file, a vocab.json or a tokenizer.json.

    Args:
        name: The family's name.
        pre_names: The `tokenizer.ggml.pre` names to claim. The first is the model's own.
        ranks: What the model's rank file leaves out. A vocab.json is split in the same way.
        ranks_sha256: The digest of the rank file to claim.
        control_tokens: The pieces of a vocab.json that are control tokens.
        conventions: The roles of the control tokens.
        claim: Claims any further files.
    """
    own, *others = pre_names
    rank_files = {ranks_sha256: ranks}

    def claim_any(source: Source) -> Claim | None:
        by_name = ggml_bpe.claim(source, pre_names)
        return claim(source) or by_name or byte_level.claim_ranks(source, rank_files)

    def build(source: Source) -> Spec:
        if (pre := ggml_bpe.pre_name(source)) is not None:
            spec = ggml_bpe.build(source, pre_names.get(pre, pre_names[own]))
            return with_fallback_template(spec, conventions)
        if source.spec is not None:
            spec = source.spec
        elif source.format == "tiktoken":
            known = byte_level.known_ranks(source, rank_files)
            spec = byte_level.from_ranks(source, known or ranks._replace(special_tokens=dict))
        elif source.format == "vocab.json":
            spec = byte_level.from_merges(
                source, ranks.pattern, specials=control_tokens, nfc=ranks.nfc
            )
        else:
            raise choice.unsupported(source, name)
        return apply_conventions(source, spec, conventions)

    return Family(
        name=name, claim=claim_any, build=build, gguf_pre=own, other_gguf_pres=tuple(others)
    )
