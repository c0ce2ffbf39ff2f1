"""`Conversation` against the hand-written renderers of the `renderers` package."""

import importlib
import sys
from dataclasses import replace
from functools import cache
from types import ModuleType

import pytest

import tokkit
from support import assets
from support.agents import AGENTS, WEATHER
from support.chats import user
from tokkit.spec import AddedToken

QWEN35_CALL = (
    "<tool_call>\n<function=get_weather>\n<parameter=city>\n%s\n</parameter>\n</function>\n"
    "</tool_call>"
)
QWEN35 = replace(AGENTS["qwen3"], template="Qwen3.5-4B", call=QWEN35_CALL)
QWEN_MARKERS = f"{QWEN35.shown} <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>"
MODELS = {
    "qwen3": ("qwen2", AGENTS["qwen3"], "Qwen3Renderer"),
    "qwen35": ("qwen35", replace(QWEN35, reasoning="%s\n</think>\n\n"), "Qwen35Renderer"),
    "llama_3": ("llama-bpe", AGENTS["llama3.1"], "Llama3Renderer"),
    "gemma4": ("gemma-4", AGENTS["gemma4"], "Gemma4Renderer"),
}


@pytest.fixture(scope="module")
def renderers():
    """Imports the package's modules without its `__init__`, which needs an HTTP client."""
    with pytest.MonkeyPatch.context() as patch:
        package = ModuleType("renderers")
        package.__path__ = [str(assets.package("renderers", "0.1.12") / "renderers")]
        patch.setitem(sys.modules, "renderers", package)
        patch.syspath_prepend(assets.package("prime-pydantic-config", "0.4.3"))
        yield lambda name: importlib.import_module(f"renderers.{name}")


class AsTransformers:
    """The few methods that a renderer asks of a tokenizer."""

    name_or_path, unk_token_id = "", None

    def __init__(self, tok):
        self.convert_tokens_to_ids, self.eos_token_id = tok.token_to_id, tok.eos_id
        self.chat_template = tok.spec.chat_templates["default"]
        self.encode = lambda text, **_: tok.encode(text, add_bos=False, parse_special=True)
        self.decode = lambda ids, **_: tok.decode(ids)


@cache
def tokenizer(name):
    """The real vocabulary, with the markers that llama.cpp's copy of it lacks."""
    vocabulary, agent, _ = MODELS[name]
    tok = tokkit.load(assets.gguf(vocabulary), chat_template=assets.chat_template(agent.template))
    wanted = {"qwen2": QWEN_MARKERS, "qwen35": QWEN_MARKERS, "llama-bpe": agent.controls}
    missing = [one for one in wanted.get(vocabulary, "").split() if tok.token_to_id(one) is None]
    added = [AddedToken(id=id_, text=text) for id_, text in enumerate(missing, tok.vocab_size)]
    spec = replace(tok.spec, added_tokens=[*tok.spec.added_tokens, *added])
    return tokkit.Tokenizer(spec) if added else tok


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_prompt_of_an_agents_chat_is_the_renderers(name, thinks, renderers):
    tok, (_, agent, kind) = tokenizer(name), MODELS[name]
    variables = {} if name == "llama_3" else {"enable_thinking": thinks}
    config = getattr(renderers("configs"), f"{kind}Config")(thinking_retention="all", **variables)
    renderer = getattr(renderers(name), kind)(AsTransformers(tok), config)
    thought = agent.thought("Hm.") if thinks else ""
    cities = ["Oslo"] if agent.between_calls is None else ["Oslo", "Köln"]
    replies = [
        thought + agent.answer % "Which  city?",
        thought + agent.calls(*cities),
        thought + agent.answer % "It is warm.",
        thought + "This one is cut o",
        thought.partition("Hm.")[0] + "So is th",
    ]

    messages = [{"role": "system", "content": "Be brief."}, user("How warm is it?")]
    chat = tokkit.Conversation(tok, messages, tools=[WEATHER], variables=variables)
    expected = renderer.render_ids(messages, tools=[WEATHER], add_generation_prompt=True)
    for text in replies:
        assert chat.prompt_ids == expected
        sampled = tok.encode(text, add_bos=False, parse_special=True)
        results = [
            {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": "21 °C"}
            for call in chat.add_reply(sampled).tool_calls
        ]
        assert len(results) == text.count("get_weather")
        new = results or [user("Go on.")]
        chat.add(*new)
        expected = renderer.bridge_to_next_turn(expected, sampled, new, tools=[WEATHER]).token_ids
        if name == "gemma4" and thinks and results:
            # The renderer follows a revision of the template that opens the reasoning here.
            assert tok.decode(expected[-3:]) == "<|channel>thought\n"
            assert tok.render_chat(chat.messages, variables=variables).endswith("<tool_response|>")
            del expected[-3:]
    assert chat.prompt_ids == expected
