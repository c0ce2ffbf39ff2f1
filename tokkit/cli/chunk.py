"""`tokkit chunk`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from tokkit.cli import inputs, options, output
from tokkit.errors import TokkitError

EXAMPLES = (
    "tokkit chunk google-bert/bert-base-uncased --file notes.txt --max-tokens 512",
    "tokkit chunk model.gguf --file docs/*.md --max-tokens 256 --overlap 32 > chunks.jsonl",
)


@options.takes_tokenizer
def command(
    source: options.TokenizerSource,
    texts: options.Texts = None,
    *,
    max_tokens: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most ids in a chunk, with BOS and EOS.")
    ],
    overlap: Annotated[
        int, typer.Option(metavar="N", min=0, help="The most tokens to repeat in the next chunk.")
    ] = 0,
    are_files: options.AreFiles = False,
    encoding: options.Encoding = None,
    add_bos: options.AddBos = None,
    add_eos: options.AddEos = None,
    parse_special: options.ParseSpecial = False,
) -> None:
    """Cut a text into chunks that fit, and print them as JSON Lines.

    Each line has the chunk's text, start, end and tokens. With --file it also has the file.
    """
    from tokkit.text.chunking import chunk

    given = inputs.gather(texts, are_files, encoding)
    cut = partial(
        chunk,
        source.load(),
        max_tokens=max_tokens,
        overlap=overlap,
        add_bos=add_bos,
        add_eos=add_eos,
        parse_special=parse_special,
    )
    try:
        cut("")  # Checks the sizes before any input is read.
    except ValueError as error:
        raise TokkitError(f"{error}.".replace("max_tokens", "--max-tokens")) from None
    for name, text in given:
        try:
            chunks = cut(text)
        except TokkitError as error:
            raise TokkitError(f"{name}: {error}") from None
        for each in chunks:
            output.as_json(({"file": name} if are_files else {}) | asdict(each))
