"""`tokkit encode`."""

from tokkit.cli import inputs, options, output

EXAMPLES = (
    'tokkit encode openai-community/gpt2 "Hello world"',
    "tokkit encode model.gguf --file notes.txt --json",
)


@options.takes_tokenizer
def command(
    source: options.TokenizerSource,
    texts: options.Texts = None,
    are_files: options.AreFiles = False,
    encoding: options.Encoding = None,
    add_bos: options.AddBos = None,
    add_eos: options.AddEos = None,
    parse_special: options.ParseSpecial = False,
    as_json: options.Json = False,
) -> None:
    """Print the ids of a text, or a line of ids for each file."""
    given = inputs.gather(texts, are_files, encoding)
    tokenizer = source.load()
    for _, text in given:
        ids = tokenizer.encode(text, add_bos=add_bos, add_eos=add_eos, parse_special=parse_special)
        output.ids(ids, as_json)
