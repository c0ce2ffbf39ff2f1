"""Generated messages, written by real and by made-up templates, and parsed back."""

import pytest

import tokkit
from support import chats, replies
from support.replies import generated, message_with, round_trip_fault
from support.sampling import TEST_ALL, sample

# They write a string between quotes and escape nothing. Their models write Python's escapes.
AMBIGUOUS = {"LFM2.5-8B-A1B", "LFM2.5-VL"}
TEMPLATES = sample(
    replies.template_names(), f"{chats.KINDS_OF_TEMPLATE}|LFM2.5|Qwen3-Coder|MiniMax-M2|Kimi-K2-I"
)


def faults(tok, most_calls, seeds):
    for seed in seeds:
        try:
            yield round_trip_fault(tok, *generated(seed, most_calls))
        except tokkit.TokkitError:
            # Some templates refuse content together with reasoning and calls.
            continue


def test_awkward_calls_come_back_on_the_real_templates():
    backslash = message_with([("search", {"path": "C:\\new"})])
    tried, failed = 0, {}
    for name in TEMPLATES:
        tok = replies.tokenizer(name)
        if most_calls := replies.most_calls(tok):
            seeds = range(3 * tried, 3 * tried + 3)
            found = [round_trip_fault(tok, *backslash), *faults(tok, most_calls, seeds)]
            if any(found):
                failed[name] = next(filter(None, found))
            tried += 1
    assert failed.keys() == AMBIGUOUS, failed
    assert tried >= (20 * len(AMBIGUOUS) if TEST_ALL else 14)


TURNS = """
{%- for m in messages -%}<|{{ m.role }}|>{{ "\\n" }}
{%- if m.reasoning_content %}REASONING{% endif -%}
{{ m.content or "" }}
{%- if m.tool_calls %}BEFORE{% for call in m.tool_calls %}{% set f = call.function -%}
CALL{% if not loop.last %}BETWEEN{% endif %}{% endfor %}AFTER{% endif %}<|done|>
{%- endfor %}{% if add_generation_prompt %}<|assistant|>{{ "\\n" }}{% endif %}"""
THINK = "<plan>{{ m.reasoning_content }}</plan>"
EACH = "{% for k, v in f.arguments.items() %}"
TEXT = "{{ v if v is string else v | tojson }}"
MADE_UP = {
    "an OpenAI object": ("<|go|>", "{{ call | tojson }}", "", ""),
    "other keys, arguments first": (
        "[ACT][",
        '{{ {"input": f.arguments, "tool": f.name} | tojson }}',
        ",",
        "][/ACT]",
    ),
    "a fenced block": ("", "\n```call\n{{ f | tojson(indent=2) }}\n```", "", ""),
    "bare lines of JSON": ("\n", "{{ f | tojson }}", "\n", ""),
    "ReAct": ("", "\nAction: {{ f.name }}\nAction Input: {{ f.arguments | tojson }}", "", ""),
    "a numbered call": (
        "",
        "<call n={{ loop.index }} to={{ f.name }}>{{ f.arguments | tojson }}</call>",
        "",
        "",
    ),
    "a Python dict": ("", "<|go|>{{ f.name }}: {{ f.arguments }}<|od|>", "", ""),
    "Python calls": (
        "<|go|>",
        "{{ f.name }}("
        + EACH
        + "{{ k }}={{ v | tojson }}{{ '' if loop.last else ', ' }}{% endfor %})",
        "; ",
        "<|od|>",
    ),
    "keys as tags": (
        "",
        "<use><tool>{{ f.name }}</tool>"
        + EACH
        + "<{{ k }}>"
        + TEXT
        + "</{{ k }}>{% endfor %}</use>",
        "",
        "",
    ),
    "the name as a tag": (
        "<|go|>",
        "<{{ f.name }}>" + EACH + "<arg {{ k }}>" + TEXT + "</arg>{% endfor %}</{{ f.name }}>",
        "\n",
        "<|od|>",
    ),
    "a type on other values only": (
        "",
        "<|go|>{{ f.name }}"
        + EACH
        + "<p key=\"{{ k }}\"{{ '' if v is string else ' json' }}>"
        + TEXT
        + "</q>{% endfor %}<|od|>",
        "",
        "",
    ),
    "JSON between tags": (
        "",
        "<|go|>{{ f.name }}" + EACH + "<|key|>{{ k }}<|is|>{{ v | tojson }}{% endfor %}<|od|>",
        "",
        "",
    ),
    "text without an end tag": (
        "",
        "<|go|>{{ f.name }}" + EACH + "<|key|>{{ k }}<|is|>" + TEXT + "{% endfor %}<|od|>",
        "",
        "",
    ),
    "a wrapper that empty arguments lack": (
        "",
        "<|go|>{{ f.name }}{% if f.arguments %}<args>"
        + EACH
        + "<arg {{ k }}>"
        + TEXT
        + "</arg>{% endfor %}</args>{% endif %}<|od|>",
        "",
        "",
    ),
    "JSON that empty arguments lack": (
        "",
        "<|go|>{{ f.name }}{% if f.arguments %}<|is|>{{ f.arguments | tojson }}{% endif %}<|od|>",
        "",
        "",
    ),
}


def made_up(before, call, between, after, reasoning=THINK):
    source = TURNS.replace("REASONING", reasoning)
    for word, text in zip(
        ("BEFORE", "CALL", "BETWEEN", "AFTER"), (before, call, between, after), strict=True
    ):
        # Jinja would trim a line end beside a block.
        source = source.replace(word, text.replace("\n", '{{ "\\n" }}'))
    return replies.stand_in(source)


@pytest.mark.parametrize("shape", MADE_UP)
def test_calls_come_back_on_a_made_up_template(shape):
    tok = made_up(*MADE_UP[shape])
    assert not round_trip_fault(tok, *message_with([("rest", {}), ("run", {"n": 1})]))
    found = list(faults(tok, 2, range(4)))
    assert found == [None] * 4


@pytest.mark.parametrize(
    "reasoning",
    [
        "### Thoughts{{ '\\n' }}{{ m.reasoning_content }}{{ '\\n' }}### Answer{{ '\\n' }}",
        "<|mind|>{{ m.reasoning_content }}<|done|><|assistant|>{{ '\\n' }}",
        "◁think▷{{ m.reasoning_content }}◁/think▷",
    ],
)
def test_reasoning_comes_back_on_a_made_up_template(reasoning):
    tok = made_up(*MADE_UP["an OpenAI object"], reasoning)
    assert not round_trip_fault(tok, *message_with([("run", {"n": 1})], "On it.", "Why not."))


def test_a_format_that_loses_arguments_is_not_accepted():
    call = (
        "<|go|>{{ f.name }}"
        + EACH
        + "<arg {{ k }}>{{ v | string | lower }}</arg>{% endfor %}<|od|>"
    )
    assert tokkit.ReplyParser(made_up("", call, "", ""), prompt="").format.calls is None
