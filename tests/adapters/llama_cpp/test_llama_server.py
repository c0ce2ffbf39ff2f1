"""The server as a process on loopback, with the `openai` client."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import anyio
import openai
import pytest
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.testclient import TestClient

from support import assets, models, references
from support.hf_reference import reference
from tokkit import TokkitError
from tokkit_adapters.llama_cpp.refusals import Events

# The client marks its completions API as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

COMMAND = [sys.executable, "-m", "tokkit_adapters.llama_cpp.server"]
SMALL = {"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False, "use_mlock": False}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]
# The server takes these before its flags.
ENVIRONMENT = os.environ | {"HOST": "127.0.0.1", "PORT": "0"}
QUESTION = [{"role": "user", "content": "What is the capital of France? Be brief."}]
TEXT = "x = f(a)+=1234;\n\nIt's   5<|im_end|>"


@contextmanager
def serving(folder, *arguments):
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while not (address := re.search(r"running on (http://127\.0\.0\.1:\d+) ", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        transport = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(
            base_url=f"{address[1]}/v1", api_key="none", max_retries=0, http_client=transport
        ) as client:
            yield client
    finally:
        process.kill()
        process.wait()


def extra(client, route, **body):
    return client.post(str(client.base_url.join(f"/extras/{route}")), body=body, cast_to=object)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """SmolLM2 with a wrong `pre`, so that right ids can only come from `--tokenizer`."""
    with serving(
        tmp_path_factory.mktemp("server"),
        *("--model", models.smollm2_gguf(), "--tokenizer", assets.hub(models.SMOLLM2), *FLAGS),
        *("--kv_overrides", "tokenizer.ggml.pre=str:llama-bpe"),
    ) as client:
        yield client


def test_chat_whole_and_streamed(client):
    request = {"model": "any", "messages": QUESTION, "temperature": 0, "max_tokens": 16}
    (choice,) = client.chat.completions.create(**request).choices
    assert "Paris" in choice.message.content
    assert choice.finish_reason == "stop"
    chunks = client.chat.completions.create(**request, stream=True)
    deltas = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert "".join(deltas) == choice.message.content
    assert len(deltas) > 3


def test_completions_whole_and_streamed(client):
    request = {"model": "any", "prompt": "1, 2, 3, 4, 5,", "temperature": 0, "stop": [", 7"]}
    response = client.completions.create(**request)
    assert response.choices[0].text == " 6"
    assert response.usage.prompt_tokens == 14
    chunks = client.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 6"


def test_extras_use_the_given_tokenizer(client):
    ids = reference(models.SMOLLM2).tokenizer.encode(TEXT).ids
    assert extra(client, "tokenize", input=TEXT) == {"tokens": ids}
    assert extra(client, "tokenize/count", input=TEXT) == {"count": len(ids)}
    assert extra(client, "detokenize", tokens=[*ids[:-1], 10**6]) == {"text": TEXT.split("<")[0]}


@pytest.mark.parametrize("stream", [False, True])
def test_a_refused_prompt_is_the_clients_error_and_the_server_goes_on(client, stream):
    with pytest.raises(openai.BadRequestError, match="prompt is empty"):
        client.completions.create(model="any", prompt="", stream=stream)
    with pytest.raises(openai.BadRequestError, match="conversation is empty"):
        client.chat.completions.create(model="any", messages=[], stream=stream)
    with pytest.raises(openai.BadRequestError, match="maximum context length is 256"):
        client.completions.create(model="any", prompt="moss " * 300, stream=stream)
    assert client.completions.create(model="any", prompt="1, 2,", max_tokens=1).choices


def test_a_failure_after_the_first_event_is_the_last_event():
    def answer(_request):
        async def publish(*, inner_send_chan, body):
            async with inner_send_chan:
                await inner_send_chan.send({"data": "begun"})
                await anyio.wait_all_tasks_blocked()
                raise TokkitError("too late")

        sender, receiver = anyio.create_memory_object_stream(10)
        sending = partial(publish, inner_send_chan=sender, body=None)
        return Events(receiver, data_sender_callable=sending, sep="\n")

    response = TestClient(Starlette(routes=[Route("/", answer)])).get("/")
    first, last = re.findall(r"data: (.*)", response.text)
    assert (response.status_code, first) == (200, "begun")
    assert json.loads(last)["error"]["message"] == "too late"


def test_a_config_file_names_a_tokenizer_and_template_variables_for_each_model(tmp_path):
    template = {"tokenizer.chat_template": "{{ greeting }} {{ messages[0].content }}"}
    path = str(models.write_tiny_gguf(tmp_path / "model.gguf", "llama-spm", template))
    served = [
        {"model_alias": "own", "chat_template_kwargs": {"greeting": "Hello Hello Hello"}},
        {"model_alias": "bin", "tokenizer": str(references.tokenizer_bin())},
    ]
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"models": [{"model": path} | SMALL | one for one in served]}))
    with serving(tmp_path, "--config_file", config) as client:
        messages = [{"role": "user", "content": "world"}]
        response = client.chat.completions.create(model="own", messages=messages, max_tokens=1)
        assert response.usage.prompt_tokens == 5
        # To llama2.c `▁` is three bytes, and to llama.cpp a space.
        assert extra(client, "tokenize", model="own", input="a▁b")["tokens"] == [1, 263, 289]
        assert len(extra(client, "tokenize", model="bin", input="a▁b")["tokens"]) == 6


def test_a_wrong_tokenizer_ends_the_server_with_one_line():
    arguments = ["--model", models.tiny_gguf("smollm2"), "--tokenizer", references.tokenizer_bin()]
    result = subprocess.run(
        [*COMMAND, *arguments], env=ENVIRONMENT, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "first difference is id 0" in line
