"""The tokenizer class that a folder names, and the error for a wrongly chosen family."""

from tokkit import Source, TokkitError


def declared_class(source: Source) -> str:
    """The `tokenizer_class` of the folder's tokenizer_config.json, or `""`."""
    return str(source.config.get("tokenizer_class") or "").removesuffix("Fast")


def unsupported(source: Source, family: str) -> TokkitError:
    """The error to raise when the user has named a family that cannot read the file."""
    return TokkitError(
        f"the family {family} cannot read a {source.format} file with the model "
        f"{source.model[:40]!r}. Leave family= out, and tokkit chooses one."
    )
