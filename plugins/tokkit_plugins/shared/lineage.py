"""A family that is one model's byte-level BPE, and those that split like it, in any format."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tokkit import Claim, Family, Source, Spec
from tokkit_plugins.shared import byte_level, choice, ggml_bpe
from tokkit_plugins.shared.roles import Conventions, complete, with_fallback_template


class Lineage(NamedTuple):
    """What such a family knows."""

    name: str
    pres: Mapping[str, ggml_bpe.Pre]
    """Its `tokenizer.ggml.pre` names. The first is the model's own, and serves unknown ones."""
    ranks: byte_level.Ranks
    """The model's own pipeline. A vocab.json and unknown ranks get it too, without its tokens."""
    ranks_sha256: str
    controls: Collection[str]
    """The pieces of a vocab.json that are control tokens."""
    conventions: Conventions

    def family(self, claim: Callable[[Source], Claim | None]) -> Family:
        """The family. It claims its names, its ranks, and whatever `claim` does."""
        own, *others = self.pres
        return Family(
            name=self.name,
            claim=lambda source: claim(source) or self._claim(source),
            build=self._build,
            gguf_pre=own,
            other_gguf_pres=tuple(others),
        )

    def _claim(self, source: Source) -> Claim | None:
        known = {self.ranks_sha256: self.ranks}
        return ggml_bpe.claim(source, self.pres) or byte_level.claim_ranks(source, known)

    def _build(self, source: Source) -> Spec:
        if (name := ggml_bpe.pre_name(source)) is not None:
            pre = self.pres.get(name) or next(iter(self.pres.values()))
            return with_fallback_template(ggml_bpe.build(source, pre), self.conventions)
        if source.spec is not None:
            spec = source.spec
        elif source.format == "tiktoken":
            known = byte_level.known_ranks(source, {self.ranks_sha256: self.ranks})
            spec = byte_level.from_ranks(source, known or self.ranks._replace(special_tokens=dict))
        elif source.format == "vocab.json":
            pattern, nfc = self.ranks.pattern, self.ranks.nfc
            spec = byte_level.from_merges(source, pattern, specials=self.controls, nfc=nfc)
        else:
            raise choice.unsupported(source, self.name)
        return complete(source, spec, self.conventions)
