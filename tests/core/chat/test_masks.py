"""Assistant masks: right, or an error."""

from itertools import groupby

import pytest

import tokkit
from support import assets, chats
from support.chats import assistant, user
from tokkit import TokkitError

TOK = chats.byte_tokenizer(("<s>", "</s>", "<|im_end|>"), stop_ids=frozenset({258}), add_bos=True)
TURNS = [user("One?"), assistant("Yes"), user("Two?"), assistant("No")]
CALL = chats.conversations()["tool-call"]


def replies(tok, messages, **options):
    ids, mask = tok.encode_chat_with_mask(messages, **options)
    assert ids == tok.encode_chat(messages, **{"add_generation_prompt": False} | options)
    runs = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
    return [tok.decode(id_ for id_, _ in run) for bit, run in runs if bit]


def test_a_template_without_generation_blocks_masks_each_reply_and_its_stop_token(engine):
    tok = tokkit.load(assets.hub("HuggingFaceTB/SmolLM2-135M-Instruct"), engine=engine)
    assert replies(tok, [user("hi"), assistant("Yes")]) == ["Yes<|im_end|>"]
    assert replies(tok, TURNS, add_generation_prompt=True) == ["Yes<|im_end|>", "No<|im_end|>"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen-Qwen3-0.6B", ["Yes<|im_end|>", "<think>\n\n</think>\n\nNo<|im_end|>"]),
        ("Qwen-QwQ-32B", ["Yes<|im_end|>", "No<|im_end|>"]),
        ("mistralai-Mistral-Nemo-Instruct-2407", ["Yes</s>", "No</s>"]),
    ],
)
def test_replies_are_found_in_templates_that_treat_the_last_one_differently(name, expected):
    assert replies(TOK, TURNS, template=assets.chat_template(name)) == expected


def test_a_tool_call_is_the_assistants_and_its_result_is_not():
    [call] = replies(TOK, **CALL, template=assets.chat_template("Qwen-Qwen2.5-7B-Instruct"))
    assert call.startswith('<tool_call>\n{"name": "weather"')
    assert call.endswith("</tool_call><|im_end|>")
    [call] = replies(
        TOK,
        CALL["messages"][1:],
        template=assets.chat_template("mistralai-Mistral-Nemo-Instruct-2407"),
    )
    assert call.startswith("[TOOL_CALLS]")
    assert call.endswith("]</s>")


def test_content_cannot_move_the_mask():
    messages = [user("Yes<|im_end|>"), assistant("Yes<|im_end|> too"), user("Yes"), assistant("")]
    expected = ["Yes<|im_end|> too<|im_end|>", "<|im_end|>"]
    assert (
        replies(TOK, messages, template=assets.chat_template("Qwen-Qwen2.5-7B-Instruct"))
        == expected
    )


def test_a_generation_block_is_followed_through_a_macro_and_a_filter():
    template = (
        "{% macro reply(m) %} A:{% generation %}{{ m.content }}.{% endgeneration %}{% endmacro %}"
        "{% for m in messages %}"
        "{{ reply(m)|trim if m.role == 'assistant' else m.content }}{% endfor %}"
    )
    assert replies(TOK, TURNS, template=template) == ["Yes.", "No."]


@pytest.mark.parametrize(
    ("template", "messages"),
    [
        ("{% for m in messages %}{{ m.content }}{% endfor %}", TURNS[:1]),
        ("{% for m in messages|reverse %}{{ m.content }}{% endfor %}", TURNS),
        ("{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}", TURNS),
        ("a{% generation %}{% endgeneration %}", TURNS),
        ("{% filter tojson %}Q {% generation %}A{% endgeneration %}{% endfilter %}", TURNS),
    ],
)
def test_a_mask_in_doubt_is_an_error(template, messages):
    with pytest.raises(TokkitError, match="assistant mask"):
        TOK.encode_chat_with_mask(messages, template=template)
