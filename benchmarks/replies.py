"""The cost for each token of reading a streamed reply: tokkit's parser beside transformers'.

Both get the same ids of Qwen2's vocabulary with Qwen3's markers, one at a time. transformers'
parser gets a `response_template` written for the format, and is also timed on text that was
decoded beforehand. The results must agree before anything is timed.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_parsing import ResponseParser

import tokkit
from tokkit.spec import AddedToken

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import assets, replies
from support.chats import user

PROSE = "The kite climbed over the harbour at 7:45, and Renée let out more line.\n"
CODE = 'def height(line, angle):\n    return line * sin(angle) if line < 90 else "far"\n'
JSON_CALLS = {"open": "<tool_call>", "content": "json"}
TAGGED_CALLS = {
    "open_pattern": r"<tool_call>\s*<function=(?P<name>[^>]+)>",
    "content": "xml-inline",
    "content_args": {
        "tag_pattern": r"(?s)<parameter=(?P<key>[^>]+)>\n(?P<value>.*?)\n</parameter>"
    },
    "transform": {"name": "{name}", "arguments": "{content}"},
}
FORMATS = {"JSON": ("Qwen-Qwen3-0.6B", JSON_CALLS), "tags": ("Qwen3.5-4B", TAGGED_CALLS)}


def tokenizers_for(template):
    spec = tokkit.load(assets.gguf("qwen2")).spec
    texts = ("<think>", "</think>", "<tool_call>", "</tool_call>")
    added = [
        AddedToken(id=id_, text=text) for id_, text in enumerate(texts, len(spec.model.pieces))
    ]
    templates = {"default": assets.chat_template(template)}
    tok = tokkit.Tokenizer(
        replace(spec, added_tokens=[*spec.added_tokens, *added], chat_templates=templates)
    )
    backend = Tokenizer.from_str(tok.export("tokenizer.json").decode())
    return tok, PreTrainedTokenizerFast(tokenizer_object=backend)


def response_template(calls):
    fields = {
        "reasoning_content": {"open": "<think>", "close": "</think>", "content": "text"},
        "tool_calls": {**calls, "close": "</tool_call>", "repeats": True},
        "content": {"close": "<|im_end|>", "content": "text"},
    }
    return {"start_anchor": "<|im_start|>assistant\n", "fields": fields}


def microseconds(make, pieces):
    """The least processor time for each piece in five runs, and the parser's result."""
    times = []
    for _ in range(5):
        push, finish = make()
        start = time.thread_time()
        for piece in pieces:
            push(piece)
        result = finish()
        times.append(time.thread_time() - start)
    return min(times) / len(pieces) * 1e6, result


def measure(tok, peer, calls, lines):
    code = (CODE * lines).strip()
    message, tools = replies.message_with(
        [("run", {"code": code})], (PROSE * lines).strip(), (PROSE * lines).strip()
    )
    prompt = tok.encode_chat([user("Hello")], tools=tools)
    ids = tok.encode_chat([user("Hello"), message], tools=tools, add_generation_prompt=False)
    ids = ids[len(prompt) : -1]
    stream = tok.stream()

    def ours():
        parser = tokkit.ReplyParser(tok, prompt=prompt, tools=tools)
        return parser.push, lambda: (parser.finish(), parser.reply.message())[1]

    def theirs(**options):
        parser = ResponseParser(response_template(calls), tools=tools, **options)
        return parser.feed, lambda: parser.finalize()[0]

    runs = [
        microseconds(ours, ids),
        microseconds(lambda: theirs(prefix=prompt, tokenizer=peer), [[id_] for id_ in ids]),
        microseconds(lambda: theirs(prefix=tok.decode(prompt)), [stream.push(id_) for id_ in ids]),
    ]
    for _, result in runs:
        call = result["tool_calls"][0]
        arguments = json.loads(call["function"]["arguments"]) if "id" in call else call["arguments"]
        texts = [result[field].strip() for field in ("content", "reasoning_content")]
        if (arguments, *texts) != ({"code": code}, message["content"], message["content"]):
            sys.exit("The parsers disagree, so their times say nothing.")
    return len(ids), *(cost for cost, _ in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[15, 300], help="in each field")
    arguments = parser.parse_args()
    print("| Calls | Tokens | tokkit, µs a token | transformers on ids | transformers on text |")
    print("|---|--:|--:|--:|--:|")
    for name, (template, calls) in FORMATS.items():
        tok, peer = tokenizers_for(template)
        for lines in arguments.lines:
            tokens, ours, *theirs = measure(tok, peer, calls, lines)
            ratios = " | ".join(f"{cost / ours:.1f}x as long" for cost in theirs)
            print(f"| {name} | {tokens:,} | {ours:.1f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
