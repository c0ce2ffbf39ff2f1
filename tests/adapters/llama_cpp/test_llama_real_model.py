"""SmolLM2 answers through tokkit as it does natively."""

import json

import pytest
from llama_cpp import Llama

import tokkit
from support import assets, models
from tokkit_adapters.llama_cpp import TokkitLlama, TokkitLlamaTokenizer

# Each token of the answer, and its end, leads by about 2 logits or more. A smaller lead is not
# safe: quantized arithmetic differs between processors.
QUESTION = [{"role": "user", "content": "What is the capital of France? Be brief."}]
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}


def answer(llama):
    llama.reset()
    response = llama.create_chat_completion(QUESTION, temperature=0, max_tokens=16)
    return response["choices"], response["usage"], list(llama.eval_tokens)


@pytest.fixture(scope="module")
def expected():
    result = answer(models.open_llama(Llama, models.smollm2_gguf()))
    assert "Paris" in result[0][0]["message"]["content"]
    assert result[0][0]["finish_reason"] == "stop"
    return result


@pytest.fixture(scope="module")
def llama():
    return models.open_llama(TokkitLlama, models.smollm2_gguf())


def test_a_plain_llama_gives_the_same_answer_with_tokkits_tokenizer(expected):
    tokenizer = TokkitLlamaTokenizer(tokkit.load(models.smollm2_gguf()))
    assert answer(models.open_llama(Llama, models.smollm2_gguf(), tokenizer=tokenizer)) == expected


def test_tokkit_llama_gives_the_same_answer_whole_and_streamed(llama, expected):
    assert answer(llama) == expected
    chunks = llama.create_chat_completion(QUESTION, temperature=0, max_tokens=16, stream=True)
    text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    assert text == expected[0][0]["message"]["content"]


def test_a_file_broken_in_three_ways_gives_it_too_with_the_original_tokenizer(expected, tmp_path):
    data = models.smollm2_gguf().read_bytes()
    eos = b"tokenizer.ggml.eos_token_id\4\0\0\0"
    full_stop = (30).to_bytes(4, "little")
    damage = {b"smollm": b"kestrl", b"endfor": b"endfur", eos + b"\2\0\0\0": eos + full_stop}
    head, tensors = data[: 1 << 21], data[1 << 21 :]
    for right, wrong in damage.items():
        assert head.count(right) == 1
        head = head.replace(right, wrong)
    path = tmp_path / "broken.gguf"
    path.write_bytes(head + tensors)
    llama = models.open_llama(TokkitLlama, path, tokenizer=assets.hub(models.SMOLLM2))
    assert answer(llama) == expected


def test_response_format_gives_json_of_the_schema(llama):
    wanted = {"type": "json_object", "schema": CITY}
    response = llama.create_chat_completion(
        QUESTION, response_format=wanted, temperature=0, max_tokens=24
    )
    assert json.loads(response["choices"][0]["message"]["content"]) == {"city": "Paris"}


def test_a_chosen_tool_is_called(llama):
    tool = {"type": "function", "function": {"name": "visit", "parameters": CITY}}
    response = llama.create_chat_completion(
        QUESTION, tools=[tool], tool_choice=tool, temperature=0, max_tokens=24
    )
    (call,) = response["choices"][0]["message"]["tool_calls"]
    assert call["function"]["name"] == "visit"
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("import numpy as np\nimport matplotlib.pyp", "lot as plt"),
        ("The United States of ", "America"),
    ],
)
def test_a_healed_prompt_is_continued_without_repeating_its_end(prompt, expected, llama):
    request = {"heal": True, "temperature": 0, "max_tokens": len(expected.split())}
    text = llama(prompt, **request)["choices"][0]["text"]
    assert text == expected
    assert llama(prompt, echo=True, **request)["choices"][0]["text"] == prompt + text
    assert (
        "".join(one["choices"][0]["text"] for one in llama(prompt, stream=True, **request)) == text
    )
