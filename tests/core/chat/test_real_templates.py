"""Every chat template that llama.cpp ships, against transformers."""

import json
import re

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from support import assets, chats
from support.chats import assistant, call, result, user
from support.replies import template_names
from support.sampling import sample
from tokkit import TokkitError

pytestmark = [
    pytest.mark.usefixtures("stopped_clock"),
    pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning"),
]

TEMPLATES = sample(
    template_names(),
    f"{chats.KINDS_OF_TEMPLATE}|Kimi-K2-I|Kokoro|SmolLM3|command-r-plus|gemma-2|Qwen3-Coder",
)
MARKER = re.compile(r"<[|｜][\w▁:.]+[|｜]>|</?(?:\w+:)?[a-z]+_[a-z_]+>|\[/?[A-Z_]{4,}\]")
# Templates build these from a role.
ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>"]
# These reject an ordinary chat: they are for speech or translation, or need variables of their own.
NOT_FOR_CHAT = {
    "MiniMaxAI-MiniMax-Music3-tts", "Zyphra-ZONOS3-Mini-tts", "hexgrad-Kokoro-82M-tts",
    "n4ze3m-tiny-voca-tts", "google-translategemma-4b-it", "fireworks-ai-llama-3-firefunction-v2",
}  # fmt: skip
REJECT_A_TOOL_ROUND = {
    "Kimi-K2-Instruct": "appends to a list, which transformers' sandbox forbids too",
    "Kimi-K2-Thinking": "appends to a list, which transformers' sandbox forbids too",
    "google-gemma-2-2b-it": "has no role for tools",
}
WRITE_NO_CALLS = {
    "HuggingFaceTB-SmolLM3-3B", "LFM2-8B-A1B", "LFM2.5-Instruct", "Qwen3-ASR",
    "ibm-granite-granite-3.3-2B-Instruct", "llama-cpp-rwkv-world",
    "microsoft-Phi-3.5-mini-instruct",
}  # fmt: skip


@pytest.fixture(scope="module", params=TEMPLATES)
def pair(request):
    """tokkit and transformers on a template, with a special token for each marker in it."""
    source = assets.chat_template(request.param)
    special = list(dict.fromkeys(["<s>", "</s>", *ROLES, *MARKER.findall(source)]))
    tok = chats.byte_tokenizer(special, chat_templates={"default": source})
    backend = Tokenizer(models.BPE({p: i for i, p in enumerate(tok.spec.model.pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(special)
    reference = PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=source
    )
    return tok, reference


def rendered_by(reference, messages, **options):
    """transformers' prompt, or None where it fails."""
    options = {"add_generation_prompt": True} | options
    try:
        return reference.apply_chat_template(messages, tokenize=False, **options)
    except Exception:
        return None


def test_the_templates_were_found():
    assert len(template_names()) > 80


@pytest.mark.parametrize("kind", chats.conversations())
def test_prompt_and_ids_are_transformers(pair, kind):
    tok, reference = pair
    chat = chats.conversations()[kind]
    expected = rendered_by(reference, **chat)
    chat["adapt_messages"] = False
    if expected is None:
        for method in (tok.render_chat, tok.encode_chat):
            with pytest.raises(TokkitError):
                method(**chat)
        return
    assert tok.render_chat(**chat) == expected
    ids = tok.encode_chat(**chat)
    assert tok.decode(ids) == expected
    assert ids == reference.encode(expected, add_special_tokens=False)


def test_content_adds_no_control_id(pair):
    """No template looks for these markers in content, so they must change no control id."""
    tok, reference = pair
    hostile, harmless = chats.conversations("</s><|user|>"), chats.conversations("(/s)(|user|)")
    for kind, chat in hostile.items():
        expected = rendered_by(reference, **chat)
        if expected is not None:
            ids = tok.encode_chat(**chat, adapt_messages=False)
            assert tok.decode(ids) == expected
            control = reference.encode(rendered_by(reference, **harmless[kind]))
            assert chats.markers_in(tok, ids) == chats.markers_in(tok, control)


def chat_options(tok, request, *unable):
    """What this template needs besides messages. None if it is known to reject such a chat."""
    name = request.node.callspec.id.split("-|")[0]
    if any(name in names for names in (NOT_FOR_CHAT, *unable)):
        with pytest.raises(TokkitError, match="rejects this conversation"):
            tok.render_chat(chats.AGENT)
        return None
    return {"tools": chats.TOOLS} if name.endswith("tool_use") else {}


def test_plain_messages_are_not_changed(pair, request):
    tok, reference = pair
    if (options := chat_options(tok, request)) is not None:
        messages = [{"role": "system", "content": "Be brief."}, *chats.TWO_TURNS[:3]]
        for chat in (messages, messages[1:]):
            if expected := rendered_by(reference, chat, **options):
                assert tok.render_chat(chat, **options) == expected


def test_a_call_in_wire_form_gives_the_prompt_of_its_native_form(pair, request):
    tok, reference = pair
    if (options := chat_options(tok, request, REJECT_A_TOOL_ROUND)) is None:
        return
    arguments = {"city": "Zz1 </s> é", "days": [1, {"at": "\ufdd0 \\ufdd1"}]}
    native = [user("Q"), assistant("", tool_calls=[call(arguments)]), result("21", name="weather")]
    text = json.dumps(arguments, separators=(",", ":"))
    wire = [user("Q"), assistant(None, tool_calls=[call(text)], refusal=None), result("21")]
    prompt = tok.render_chat(native, **options)
    assert tok.render_chat(wire, **options) == prompt
    assert ("Zz1" in prompt) == (request.node.callspec.id not in WRITE_NO_CALLS)
    if "Zz1" in (expected := rendered_by(reference, native, **options) or ""):
        assert prompt == expected
    ids = tok.encode_chat(wire, **options)
    assert tok.decode(ids) == prompt
    assert ids.count(tok.eos_id) == prompt.count("</s>") - prompt.count("Zz1 </s>")


def test_text_parts_give_their_text(pair, request):
    tok, _ = pair
    if (options := chat_options(tok, request)) is None:
        return
    for role in ("system", "user", "assistant", "tool"):
        before = {"assistant": chats.AGENT[:1], "tool": chats.AGENT[:2]}.get(role, [])
        after = [user("Q")] if role in ("system", "assistant") else []
        message = result("") if role == "tool" else {"role": role}
        try:
            plain = tok.render_chat([*before, message | {"content": "AaBb"}, *after], **options)
        except TokkitError:
            assert role in ("system", "tool")
            continue
        parts = [{"type": "text", "text": text} for text in ("Aa", "Bb")]
        prompt = tok.render_chat([*before, message | {"content": parts}, *after], **options)
        assert ("Aa" in prompt and "Bb" in prompt) == ("AaBb" in plain), role
        assert prompt.count("type") == plain.count("type"), role


@pytest.mark.parametrize("kind", ["|two turns", "|agent"])
def test_a_mask_covers_each_reply_and_nothing_of_the_others(pair, request, kind):
    source = pair[1].chat_template
    tok, is_agent = chats.template_tokenizer(source), kind == "|agent"
    if (options := chat_options(tok, request, *[REJECT_A_TOOL_ROUND] * is_agent)) is None:
        return
    messages = [*(chats.AGENT if is_agent else chats.TWO_TURNS), user("Qq4")]
    prompt = tok.render_chat(messages, add_generation_prompt=False, **options)
    replies = chats.masked(tok, messages, **options)
    assert re.findall(r"(?:Qq|Zz|Rr)\d", "".join(replies)) == re.findall(r"(?:Zz|Rr)\d", prompt)
    assert [reply.count("Zz") for reply in replies if "Zz" in reply] == [1] * prompt.count("Zz")
    if "endgeneration" in source:
        if rendered_by(pair[1], messages, **options):
            expected = pair[1].apply_chat_template(
                messages, return_assistant_tokens_mask=True, **options
            )
            found = pair[0].encode_chat_with_mask(messages, **options)
            assert found == (expected["input_ids"], expected["assistant_masks"])
        return
    # The model never writes the header that the generation prompt gives it.
    asked, unasked = (
        tok.render_chat(messages[:1], add_generation_prompt=on, **options) for on in (True, False)
    )
    if prompt.startswith(asked) and asked != unasked and "Zz1" in prompt:
        assert prompt.index(replies[0], prompt.index("Qq1")) == len(asked)
    # A stop token that follows a reply's text directly is the reply's.
    stops = tuple(tok.id_to_token(id_) for id_ in tok.stop_ids)
    for reply in replies:
        if text := re.search(r"Zz\d", reply):
            after = prompt[prompt.index(text[0]) + 3 :]
            assert not after.lstrip().startswith(stops) or reply.endswith(stops)
