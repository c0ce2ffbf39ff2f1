"""Whether a family fits a file: the class that its folder names, and what that class adds."""

import re
import warnings

from tokkit import Source, TokkitError, TokkitWarning

__all__ = ["declared_class", "unsupported", "warn_of_missing_steps"]

_CLASSES = {
    "numbers the pieces differently": (
        *("XLMRoberta", "XLMRobertaXL", "Camembert", "Bartpho", "MBart", "MBart50", "Nllb"),
        *("PLBart", "MLuke", "LayoutXLM", "SeamlessM4T", "M2M100", "Marian", "Pegasus"),
        *("Speech2Text", "XGLM", "VideoPrism"),
    ),
    "prepares or splits text in its own way": (
        *("Albert", "XLNet", "Cpm", "CpmAnt", "Siglip", "GPTSw3", "BertJapanese", "RoFormer"),
        *("GPTNeoXJapanese", "Esm", "Bertweet", "Phobert", "BlenderbotSmall", "CTRL"),
    ),
    "puts tokens of its own around a text": (
        *("Whisper", "Deberta", "DebertaV2", "BigBird", "RemBert", "Barthez", "Blenderbot"),
        *("Udop", "SpeechT5", "Lasr"),
    ),
}
_PLAIN_SETTINGS = {"word_tokenizer_type": "basic", "subword_tokenizer_type": "wordpiece"}


def declared_class(source: Source) -> str:
    """The `tokenizer_class` of the folder's tokenizer_config.json, or `""`."""
    return str(source.config.get("tokenizer_class") or "").removesuffix("Fast")


def unsupported(source: Source, family: str) -> TokkitError:
    """The error to raise when the user has named a family that cannot read the file."""
    return TokkitError(
        f"the family {family} cannot read a {source.format} file with the model "
        f"{source.model[:40]!r}. Leave family= out, and tokkit chooses one."
    )


def warn_of_missing_steps(source: Source) -> None:
    """Warn if the folder's config asks for a step that tokkit omits, unless `family=` is given."""
    if source.family is None and (step := _setting(source) or _class(source)):
        remedy = "Install" if source.spec else "Load the model's tokenizer.json, or install"
        warnings.warn(
            f"This folder's {step}, which tokkit does not do, so the ids may not be the model's. "
            f"{remedy} a plugin for it. Pass family=... to use the file as it is.",
            TokkitWarning,
            stacklevel=2,
        )


def _setting(source: Source) -> str | None:
    for key, plain in _PLAIN_SETTINGS.items():
        if (value := source.config.get(key)) not in (None, plain):
            return f"{key} asks to split text with {value!r:.40}"
    if source.format == "sentencepiece" and source.config.get("do_lower_case") is True:
        return "do_lower_case asks to lowercase text"
    return None


def _class(source: Source) -> str | None:
    if source.spec is not None:
        return None
    name = declared_class(source).removesuffix("Tokenizer") or source.config.get("model_type")
    # A model's type is its class's name in other letters: `xlm-roberta` for `XLMRoberta`.
    key = re.sub("[-_]", "", str(name)).lower()
    for step, names in _CLASSES.items():
        for known in names:
            if known.lower() == key:
                return f"{known}Tokenizer {step}"
    return None
