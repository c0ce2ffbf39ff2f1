"""What bears on the choice of a family besides a file's content."""

from tokkit import Source, TokkitError


def declared_class(source: Source) -> str:
    """The `tokenizer_class` of the folder's tokenizer_config.json, or nothing."""
    return str(source.config.get("tokenizer_class") or "").removesuffix("Fast")


def unsupported(source: Source, family: str) -> TokkitError:
    """The error of a family that the caller chose for a file of another kind."""
    return TokkitError(
        f"the family {family} cannot read a {source.format} file with the model "
        f"{source.model[:40]!r}. Leave family= out, and tokkit chooses one."
    )
