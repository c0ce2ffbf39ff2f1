"""No reply makes the parser raise, and a stream gives the same result as the whole text.

An input is a byte that chooses the template, a byte for the size of the pieces, and the reply.
"""

import sys

import driver

from tokkit import ReplyParser, parse_reply

sys.path.insert(0, str(driver.ROOT / "tests"))
from support import replies

NAMES = [name for name in replies.template_names() if replies.most_calls(replies.tokenizer(name))]
MESSAGE, TOOLS = replies.message_with(
    [("run", {"code": 'a"\\é', "n": -1.5, "flags": [True]})], "Sure.", ""
)


def seeds():
    for number, name in enumerate(NAMES):
        tok = replies.tokenizer(name)
        yield bytes([number, 0]) + tok.decode_bytes(replies.written(tok, MESSAGE, TOOLS)[1])


def check(data):
    number, size = data.ljust(2, b"\0")[:2]
    tok, text = replies.tokenizer(NAMES[number % len(NAMES)]), data[2:].decode(errors="replace")
    options = {"prompt": "", "tools": TOOLS, "variables": replies.VARIABLES}
    whole = parse_reply(tok, text, **options)
    pieces = [text[at : at + size + 1] for at in range(0, len(text), size + 1)]
    for way in (pieces, tok.encode(text, parse_special=True)):
        assert replies.streamed(ReplyParser(tok, **options), way) == whole, text
    repr(whole.message()).encode()


if __name__ == "__main__":
    driver.run("replies", check, seeds, max_length=600, covered=["tokkit.conversation.replies"])
