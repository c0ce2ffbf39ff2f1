"""`parse_response` and the streaming parser, with a `response_template` and without."""

import numpy as np
import pytest

from support import assets
from tokkit_adapters.transformers import TokkitTokenizer

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
CHAT = [{"role": "user", "content": "Rain in Oslo?"}]
REPLY = (
    "<think>\nAsk the tool.\n</think>\n\nOne moment.\n<tool_call>\n"
    '{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call><|im_end|>'
)
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
MESSAGE = {
    "role": "assistant",
    "reasoning_content": "Ask the tool.",
    "content": "One moment.",
    "tool_calls": [CALL],
}
TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {"shout": {"close": "<|im_end|>", "content": "text"}},
}


@pytest.fixture(scope="module")
def qwen():
    template = assets.chat_template("Qwen-Qwen3-0.6B")
    tokenizer = TokkitTokenizer.from_pretrained(assets.gguf("qwen2"), chat_template=template)
    tokenizer.eos_token = "<|im_end|>"
    prompt = tokenizer.apply_chat_template(CHAT, TOOLS, add_generation_prompt=True, tokenize=False)
    return tokenizer, prompt


def test_a_model_without_a_response_template_is_parsed_by_its_chat_template(qwen):
    tokenizer, prompt = qwen
    ids, prompt_ids = tokenizer.encode(REPLY), tokenizer.encode(prompt)
    for response, prefix in [(REPLY, prompt), (ids, prompt_ids), (np.array(ids), prompt)]:
        assert tokenizer.parse_response(response, prefix=prefix, tools=TOOLS) == MESSAGE
    again = tokenizer.apply_chat_template([*CHAT, MESSAGE], TOOLS, tokenize=False)
    assert again.startswith(prompt + REPLY)


def test_a_padded_batch_gives_a_message_for_each_row(qwen):
    tokenizer, prompt = qwen
    rows = tokenizer([REPLY, "No.<|im_end|>"], padding=True, return_tensors="np").input_ids
    expected = [MESSAGE, {"role": "assistant", "content": "No."}]
    assert tokenizer.parse_response(rows, prefix=prompt, tools=TOOLS) == expected
    with pytest.raises(ValueError, match="2 response"):
        tokenizer.parse_response(rows, prefix=[prompt] * 3)
    with pytest.raises(ValueError, match="prefix="):
        tokenizer.parse_response(rows)


@pytest.mark.parametrize("token_ids", [False, True])
def test_the_stream_opens_fills_and_closes_each_region(qwen, token_ids):
    tokenizer, prompt = qwen
    parser = tokenizer.get_response_parser(prefix=prompt, tools=TOOLS, token_ids=token_ids)
    chunks = [[id_] for id_ in tokenizer.encode(REPLY)] if token_ids else REPLY
    events = [*parser.initial_events, *(event for each in chunks for event in parser.feed(each))]
    message, last = parser.finalize()
    assert message == MESSAGE
    fields = ["reasoning_content", "content", "tool_calls"]
    marks = [(e["type"], e["field"]) for e in events + last if e["type"] != "region_chunk"]
    assert marks == [(f"region_{end}", field) for field in fields for end in ("open", "close")]
    closed = [event["value"] for event in events + last if "value" in event]
    assert closed == ["Ask the tool.", "One moment.", CALL]
    shown = [e["text"] for e in events if e["field"] == "content" and "text" in e]
    assert len(shown) > 1 and "".join(shown) == "One moment."


@pytest.mark.transformers5
def test_a_response_template_decides_where_there_is_one(ours, stock):
    results = []
    for tokenizer in (ours("smollm3"), stock("smollm3")):
        tokenizer.response_template = TEMPLATE
        ids = tokenizer.encode("Hi.<|im_end|>")
        parser = tokenizer.get_response_parser(prefix="", token_ids=True)
        results.append([tokenizer.parse_response(ids, prefix=""), parser.feed(ids)])
    assert results[0] == results[1]
    assert results[0][0] == {"role": "assistant", "shout": "Hi."}
