"""A MkDocs hook that writes docs/reference/commands.md's sections from the commands themselves."""

import html
import inspect

import typer

from tokkit.cli import app

MARKER = "<!-- commands -->"


def on_page_markdown(markdown, **_):
    if MARKER not in markdown:
        return markdown
    group = typer.main.get_command(app)
    parent = group.make_context("tokkit", [], resilient_parsing=True)
    sections = (
        section(command.make_context(name, [], parent=parent, resilient_parsing=True))
        for name, command in group.commands.items()
    )
    return markdown.replace(MARKER, "\n\n".join(sections))


def section(context):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [f"| `{names}` | {plain(meaning)} |" for names, meaning in records]
    examples = inspect.cleandoc(command.epilog.partition("Examples:")[2])
    return "\n\n".join(
        [
            f"## {context.command_path}",
            plain(inspect.cleandoc(command.help)),
            f"```text\n{usage}\n```",
            "\n".join(["| Argument or option | Meaning |", "|---|---|", *rows]),
            f"```sh\n{examples}\n```",
        ]
    )


def plain(text):
    """Help is plain text, in which `<|im_end|>` is neither a tag nor two cells."""
    escaped = html.escape(text.replace("\b", ""), quote=False)
    return escaped.translate({ord(mark): f"&#{ord(mark)};" for mark in "|*["})
