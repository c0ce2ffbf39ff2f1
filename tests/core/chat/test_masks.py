"""Assistant masks: right, or an error."""

import warnings

import pytest

import tokkit
from support import assets, chats
from support.chats import AGENT, TOOLS, assistant, call, result, user
from tokkit import TokkitError, TokkitWarning
from tokkit.chat.templates.sandbox import Template

pytestmark = pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")

TOK = chats.byte_tokenizer(("<s>", "</s>", "<|im_end|>"), stop_ids=frozenset({258}), add_bos=True)
TURNS = [user("One?"), assistant("Yes"), user("Two?"), assistant("No")]
CALL = chats.conversations()["tool-call"]


def replies(tok, messages, **options):
    ids, _ = tok.encode_chat_with_mask(messages, **options)
    assert ids == tok.encode_chat(messages, **{"add_generation_prompt": False} | options)
    return chats.masked(tok, messages, **options)


def real(name):
    return chats.template_tokenizer(assets.chat_template(name))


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
    [reply] = replies(TOK, **CALL, template=assets.chat_template("Qwen-Qwen2.5-7B-Instruct"))
    assert reply.startswith('<tool_call>\n{"name": "weather"')
    assert reply.endswith("</tool_call><|im_end|>")
    [reply] = replies(
        TOK,
        CALL["messages"][1:],
        template=assets.chat_template("mistralai-Mistral-Nemo-Instruct-2407"),
    )
    assert reply.startswith("[TOOL_CALLS]")
    assert reply.endswith("]</s>")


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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("GLM-4.7-Flash", ["</think>Yes<|user|>", "</think>No"]),
        ("deepseek-ai-DeepSeek-V3.2", ["Yes<｜end▁of▁sentence｜>", "No<｜end▁of▁sentence｜>"]),
        (
            "openai-gpt-oss-120b",
            ["<|channel|>final<|message|>Yes<|end|>", "<|channel|>final<|message|>No<|return|>"],
        ),
        ("microsoft-Phi-3.5-mini-instruct", ["Yes<|end|>", "No<|end|>"]),
    ],
)
def test_each_reply_runs_from_its_header_through_its_stop_token(name, expected):
    assert replies(real(name), TURNS) == expected


def test_a_stop_token_that_opens_the_next_turn_is_masked_and_its_absence_is_told():
    tok = real("GLM-4.6")
    with pytest.warns(TokkitWarning, match="last reply has none"):
        called, answer = chats.masked(tok, AGENT[:4], tools=TOOLS)
    assert called.endswith("</tool_call><|observation|>")
    assert answer.endswith("Zz2")
    with warnings.catch_warnings(action="error"):
        assert chats.masked(tok, [*TURNS, user("")], replies="last")[0].endswith("No<|user|>")


@pytest.mark.parametrize(
    "messages",
    [
        [assistant("", tool_calls=[call({})]), result("Qq"), assistant("Now")],
        [assistant("Now", tool_calls=[call({})], tool_responses=[{"name": "w", "response": "Qq"}])],
    ],
)
def test_a_result_inside_a_reply_is_left_out(messages):
    found = replies(real("google-gemma-4-31B-it"), [user("Hi"), *messages])
    assert found[0] == "<|tool_call>call:weather{}<tool_call|><|tool_response>"
    assert found[1].startswith("Now")
    assert "Qq" not in "".join(found)


def test_a_calls_name_in_the_header_of_its_result_is_not_the_assistants():
    messages = [user("Hi"), assistant("", tool_calls=[call({})]), result("21"), assistant("Ok")]
    called, _ = replies(real("openai-gpt-oss-120b"), messages)
    assert called == " to=functions.weather<|channel|>commentary json<|message|>{}<|call|>"


@pytest.mark.parametrize(
    "messages",
    [
        [user(""), assistant("Yes"), user(""), assistant("No")],
        [assistant("Yes"), assistant("No")],
        [{"role": "system", "content": "assistant"}, assistant("Yes"), *TURNS[2:]],
        [user("<|im_start|>assistant\n"), assistant("Yes"), result("x"), assistant("No")],
    ],
)
def test_a_reply_is_found_after_any_message(messages):
    assert replies(real("Qwen-Qwen2.5-7B-Instruct"), messages) == ["Yes<|im_end|>", "No<|im_end|>"]


@pytest.mark.parametrize("results", [[""], ["", ""], ["21", ""]])
def test_a_message_without_text_is_not_taken_for_the_start_of_the_next_reply(results):
    messages = [*AGENT[:2], *map(result, results), assistant("Yes"), user(""), assistant("No")]
    found = replies(real("mistralai-Ministral-3-14B-Reasoning-2512"), messages)
    assert found[1:] == ["Yes</s>", "No</s>"]


def test_a_template_that_rejects_made_up_chats_is_asked_about_the_real_one():
    template = (
        "{{ raise_exception('No system') if messages[0].role != 'system' }}"
        "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
        "{{ 'assistant: ' if add_generation_prompt }}"
    )
    messages = [{"role": "system", "content": "Be brief."}, *TURNS]
    assert replies(TOK, messages, template=template) == ["Yes</s>", "No</s>"]


def test_a_template_without_a_generation_prompt_keeps_its_header_out():
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    assert replies(TOK, TURNS, template=template) == ["Yes</s>", "No</s>"]


def test_what_a_variable_or_a_switch_adds_to_the_generation_prompt_is_not_masked():
    off = {"enable_thinking": False}
    assert replies(real("Qwen-Qwen3-0.6B"), TURNS[:2], variables=off) == ["Yes<|im_end|>"]
    template = (
        "{% set header = 'A:<quiet>' if '/quiet' in messages[0].content else 'A:' %}"
        "{% for m in messages %}{{ header if m.role == 'assistant' else 'Q:' }}{{ m.content }}</s>"
        "{% endfor %}{{ header if add_generation_prompt }}"
    )
    assert replies(TOK, [user("/quiet"), assistant("Yes")], template=template) == ["Yes</s>"]


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "HuggingFaceTB-SmolLM3-3B"])
def test_the_last_reply_can_be_masked_alone(name):
    tok = real(name)
    for messages in (TURNS, [*TURNS, user("More?")], [*TURNS[:2], assistant("No")]):
        assert chats.masked(tok, messages, replies="last") == chats.masked(tok, messages)[-1:]
    with pytest.raises(ValueError, match="'all' or 'last'"):
        tok.encode_chat_with_mask(TURNS, replies="first")


@pytest.mark.parametrize(
    "earlier", [assistant("Yes", reasoning_content="Hm"), assistant("<think>Let me see</think>Yes")]
)
def test_reasoning_that_never_reaches_the_prompt_gets_a_warning(earlier):
    tok, messages = real("Qwen-Qwen3-0.6B"), [TURNS[0], earlier, TURNS[2], earlier]
    with pytest.warns(TokkitWarning, match=r"reasoning of messages\[1\], so") as caught:
        tok.encode_chat_with_mask(messages)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        tok.encode_chat_with_mask(messages, replies="last")


def test_the_renderings_for_a_mask_do_not_grow_with_the_chat(monkeypatch):
    tok, lengths = real("Qwen-Qwen3-0.6B"), []
    tok.encode_chat_with_mask(AGENT * 2, tools=TOOLS)
    render = Template.render

    def counted(self, variables, **options):
        lengths.append(len(variables["messages"]))
        return render(self, variables, **options)

    monkeypatch.setattr(Template, "render", counted)
    assert len(chats.masked(tok, AGENT * 20, tools=TOOLS)) == 60
    assert sum(lengths) <= len(AGENT) * 20 + 2


def test_a_chat_without_a_reply_is_refused_with_the_roles_that_it_has():
    chat = [{"from": "human", "value": "Hi"}, {"role": "Assistant", "content": "Hello"}]
    with pytest.raises(TokkitError, match="roles in this chat are None, 'Assistant'"):
        chats.byte_tokenizer().encode_chat_with_mask(chat, template="{{ messages }}")
    with pytest.raises(TokkitError, match="No message has the key 'role'"):
        chats.byte_tokenizer().encode_chat_with_mask(chat[:1], template="{{ messages }}")
