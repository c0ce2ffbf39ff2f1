"""Real templates on chats of thousands of turns."""

import pytest

from support import assets, chats
from support.chats import assistant, user
from support.work import lines_run
from tokkit import TokkitError, limits


def real(name):
    return chats.template_tokenizer(assets.chat_template(name))


def turns(count):
    return [user("Q"), assistant("A")] * (count // 2)


def test_gemma_4s_quadratic_template_names_the_chats_length_when_time_runs_out(monkeypatch):
    tok = real("google-gemma-4-31B-it")
    tok.encode_chat(turns(2))
    monkeypatch.setattr(limits, "MAX_CHAT_SECONDS", -1000)
    with pytest.raises(TokkitError, match="this chat of 2,000 messages"):
        tok.encode_chat(turns(2000))


@pytest.mark.parametrize("name", ["Qwen-Qwen2.5-7B-Instruct", "meta-llama-Llama-3.1-8B-Instruct"])
def test_ten_times_the_turns_take_ten_times_the_work_to_mask(name):
    tok = real(name)
    tok.encode_chat_with_mask(turns(2))
    short, long = (lines_run(tok.encode_chat_with_mask, turns(count)) for count in (100, 1000))
    assert long < 11 * short
