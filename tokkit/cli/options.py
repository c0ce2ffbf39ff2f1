"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from tokkit.errors import TokkitError
from tokkit.loading import load
from tokkit.tokenizer import Tokenizer

SOURCE_HELP = "A tokenizer file, a model's folder, or a Hub id."
DialectName = Literal["file", "original"]

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AddBos = Annotated[
    bool | None,
    typer.Option("--add-bos/--no-add-bos", help="Begin with BOS. By default, as the model does."),
]
AddEos = Annotated[
    bool | None,
    typer.Option("--add-eos/--no-add-eos", help="End with EOS. By default, as the model does."),
]
ParseSpecial = Annotated[
    bool, typer.Option("--parse-special", help="Read control tokens in the text as tokens.")
]
Texts = Annotated[
    list[str] | None,
    typer.Argument(metavar="TEXT", help="The text. Without it, or for -, standard input."),
]
AreFiles = Annotated[
    bool, typer.Option("--file", "--files", "-f", help="Take the arguments as names of files.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The input's encoding. By default UTF-8, or what a byte-order mark says.",
    ),
]
Engine = Annotated[Literal["auto", "native", "python"], typer.Option(help="The engine to run.")]


@dataclass(frozen=True, kw_only=True)
class TokenizerSource:
    """Which tokenizer to open, and how."""

    source: Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)]
    family: Annotated[
        str | None, typer.Option(metavar="NAME", help="Build SOURCE with this family.")
    ] = None
    read_as: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="SOURCE's format. In a folder, this picks the file."),
    ] = None
    dialect: Annotated[
        DialectName,
        typer.Option(help="The ids of the format's own tool, or of the training tokenizer."),
    ] = "file"
    pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="The split pattern of a byte-level BPE.")
    ] = None
    special_token: Annotated[
        list[str] | None, typer.Option(metavar="TEXT=ID", help="Add a control token. Repeatable.")
    ] = None
    revision: Annotated[
        str | None, typer.Option(metavar="NAME", help="A branch, tag or commit on the Hub.")
    ] = None
    engine: Engine = "auto"

    def load(self, *, add_bos: bool | None = None, add_eos: bool | None = None) -> Tokenizer:
        return load(
            self.source,
            family=self.family,
            format=self.read_as,
            dialect=self.dialect,
            pattern=self.pattern,
            special_tokens=dict(map(_special_token, self.special_token or ())) or None,
            revision=self.revision,
            engine=self.engine,
            add_bos=add_bos,
            add_eos=add_eos,
        )


def takes_tokenizer(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of a command's first parameter, a `TokenizerSource`, on the command line."""
    shared = inspect.signature(TokenizerSource).parameters
    source, *options = shared.values()
    _, *own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (source, *own, *options)]

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        command(TokenizerSource(**{name: values.pop(name) for name in shared}), **values)

    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered


def _special_token(option: str) -> tuple[str, int]:
    text, _, id_ = option.rpartition("=")
    if not (text and id_.isdecimal() and len(id_) < 20):
        raise TokkitError(f"--special-token takes TEXT=ID, such as '<|end|>=7', not {option!r}.")
    return text, int(id_)
