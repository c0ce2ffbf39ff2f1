"""Every chat template that llama.cpp ships, against transformers."""

import re

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from support import assets, chats
from tokkit import TokkitError

pytestmark = pytest.mark.usefixtures("stopped_clock")

TEMPLATES = sorted((assets.llama_cpp_models() / "templates").glob("*.jinja"))
MARKER = re.compile(r"<[|｜][\w▁:.]+[|｜]>|</?(?:\w+:)?[a-z]+_[a-z_]+>|\[/?[A-Z_]{4,}\]")
# Templates build these from a role.
ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|tool|>"]
WITHOUT_MASK = {
    "Cohere2MoE", "CohereForAI-c4ai-command-r7b-12-2024-tool_use", "GLM-4.7-Flash", "Spark2.5",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "deepseek-ai-DeepSeek-V3.2", "openai-gpt-oss-120b",
    "llm-jp-llm-jp-4.1-8b-thinking", "microsoft-Phi-3.5-mini-instruct",
    "thinkingmachines-Inkling-2-Small",
}  # fmt: skip


@pytest.fixture(scope="module", params=TEMPLATES, ids=lambda path: path.stem)
def pair(request):
    """tokkit and transformers on a template, with a special token for each marker in it."""
    source = request.param.read_text(encoding="utf-8")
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
    assert len(TEMPLATES) > 80


@pytest.mark.parametrize("kind", chats.conversations())
def test_prompt_and_ids_are_transformers(pair, kind):
    tok, reference = pair
    chat = chats.conversations()[kind]
    expected = rendered_by(reference, **chat)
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
            ids = tok.encode_chat(**chat)
            assert tok.decode(ids) == expected
            control = reference.encode(rendered_by(reference, **harmless[kind]))
            assert chats.markers_in(tok, ids) == chats.markers_in(tok, control)


def test_a_mask_covers_the_replies_and_nothing_of_the_user(pair, request):
    tok, reference = pair
    messages = [
        chats.user("Qq1"),
        chats.assistant("Zz1"),
        chats.user("Qq2"),
        chats.assistant("Zz2"),
    ]
    name = request.node.callspec.id
    if name in WITHOUT_MASK or rendered_by(reference, messages) is None:
        with pytest.raises(TokkitError):
            tok.encode_chat_with_mask(messages)
        return
    ids, mask = tok.encode_chat_with_mask(messages)
    masked = tok.decode(id_ for id_, bit in zip(ids, mask, strict=True) if bit)
    assert re.findall(r"[QZ][qz]\d", masked) == ["Zz1", "Zz2"]
    if "endgeneration" in reference.chat_template:
        expected = reference.apply_chat_template(messages, return_assistant_tokens_mask=True)
        assert (ids, mask) == (expected["input_ids"], expected["assistant_masks"])
