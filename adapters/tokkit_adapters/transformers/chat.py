"""What `apply_chat_template` needs beyond plain encoding."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from transformers import BatchEncoding

from tokkit import TokkitError
from tokkit_adapters.transformers.inputs import Samples
from tokkit_adapters.transformers.plan import Plan
from tokkit_adapters.transformers.vocabulary import Vocabulary

_GENERATION_TAG = r"\{%[-+]?\s*generation\s*[-+]?%\}"


def apply_template(
    host: Any,
    vocabulary: Vocabulary,
    stock: Callable[..., Any],
    conversation: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """transformers' result, but never one that is unprotected or masked wrongly in silence."""
    if args or kwargs.get("sanitize_control_tokens") or kwargs.get("return_assistant_tokens_mask"):
        given = inspect.signature(stock).bind(conversation, *args, **kwargs).arguments
    else:
        return stock(conversation, **kwargs)
    variables = given.get("kwargs", {})
    if variables.get("sanitize_control_tokens"):
        raise TokkitError(
            "this version of transformers would ignore sanitize_control_tokens. Upgrade it, or "
            "call tokenizer.tokkit_tokenizer.encode_chat, which always protects the messages."
        )
    batch = stock(conversation, *args, **kwargs)
    if given.get("return_assistant_tokens_mask"):
        template = host.get_chat_template(given.get("chat_template"), given.get("tools"))
        if not re.search(_GENERATION_TAG, template):
            variables = host.special_tokens_map | variables
            _fill_masks(batch, vocabulary, conversation, template, given, variables)
    return batch


def _fill_masks(
    batch: Any,
    vocabulary: Vocabulary,
    conversation: Any,
    template: str,
    given: Mapping[str, Any],
    variables: Mapping[str, Any],
) -> None:
    """Put tokkit's masks in the place of the zeros that transformers gives for such a template."""
    batched = isinstance(conversation[0], list | tuple) or hasattr(conversation[0], "messages")
    chats = conversation if batched else [conversation]
    masks = []
    for row in batch.encodings:
        messages = chats[row.sample]
        ids, mask = vocabulary.tokenizer.encode_chat_with_mask(
            getattr(messages, "messages", messages),
            tools=given.get("tools"),
            documents=given.get("documents"),
            add_generation_prompt=given.get("add_generation_prompt", False),
            variables=variables,
            template=template,
            add_bos=False,
            trust_content=True,
        )
        if ids != row.texts[0].ids:
            raise TokkitError(
                "the assistant's tokens cannot be told with these options. Mark them in the "
                "template with {% generation %} and {% endgeneration %}."
            )
        masks.append(row.spread([mask], [0], 0))
    tensors = given.get("return_tensors")
    batch["assistant_masks"] = masks if batched or tensors else masks[0]
    batch.convert_to_tensors(tensors)


def encode_marked(
    host: Any, plan: Plan, samples: Samples, batched: bool, call: Mapping[str, Any]
) -> BatchEncoding:
    """Encode prompts in which transformers has marked the control tokens that are only text."""
    from transformers.utils.chat_template_utils import encode_marked_chat

    if len(plan.templates[1]) > 1 or samples.second:
        raise ValueError("sanitize_control_tokens is for apply_chat_template alone.")
    rows = [encode_marked_chat(host, str(text)) for text in samples.first]
    if cut := plan.truncation:
        size = cut.max_length
        rows = [ids[max(len(ids) - size, 0) :] if cut.left else ids[:size] for ids in rows]
    passed = ("max_length", "pad_to_multiple_of", "padding_side", "return_attention_mask")
    batch: BatchEncoding = host.pad(
        {"input_ids": rows if batched or call.get("return_tensors") else rows[0]},
        padding=call.get("padding_strategy", False),
        return_tensors=call.get("return_tensors"),
        **{name: call.get(name) for name in passed},
    )
    return batch
