"""`tokkit count`."""

from functools import partial

from tokkit.cli import inputs, options, output

EXAMPLES = (
    'tokkit count openai-community/gpt2 "Hello world"',
    "tokkit count model.gguf --file docs/*.md",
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
    """Print how many tokens a text has.

    For several files, print each one's count and name, and the total.
    """
    given = inputs.gather(texts, are_files, encoding)
    count = partial(
        source.load().count, add_bos=add_bos, add_eos=add_eos, parse_special=parse_special
    )
    counts = [(name, count(text)) for name, text in given]
    total = sum(tokens for _, tokens in counts)
    if as_json:
        files = [{"name": name, "tokens": tokens} for name, tokens in counts]
        output.as_json({"tokens": total, "files": files} if are_files else {"tokens": total})
    elif len(counts) == 1:
        output.line(str(total))
    else:
        for name, tokens in [*counts, ("total", total)]:
            output.line(f"{tokens:>{len(str(total))}} {name}")
