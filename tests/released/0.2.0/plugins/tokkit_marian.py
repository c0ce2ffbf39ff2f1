"""Marian (OPUS-MT). SentencePiece cuts the text, and vocab.json gives the pieces their ids."""

from tokkit import Family, Format, Source, Spec, TokkitError, hookimpl
from tokkit_plugins.toolkit import classes, conventions, renumbering

TOKKIT_API_VERSION = 1

FILES = ("vocab.json", "source.spm", "target.spm")
ROLES = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}


def build(source: Source) -> Spec:
    if source.config.get("separate_vocabs"):
        raise TokkitError("tokkit-marian does not implement separate_vocabs. Use MarianTokenizer.")
    vocab, model, target = (source.metadata[name] for name in FILES)
    spec = renumbering.renumbered_sentencepiece(
        model, vocab, target_model=target, language_code=(">>", "<<"), space_after=ROLES.values()
    )
    return conventions.frame(spec, roles=ROLES, single="$A </s>", pair="$A $B </s>")


@hookimpl
def tokkit_formats() -> list[Format]:
    return [classes.folder_format("marian", "MarianTokenizer", *FILES, model_type="marian")]


@hookimpl
def tokkit_families() -> list[Family]:
    return [Family(name="marian", build=build, functions=renumbering.FUNCTIONS)]
