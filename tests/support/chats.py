"""Conversations, and a small tokenizer on which any chat template can be tried."""

from dataclasses import replace
from itertools import groupby

from tokkit import Spec, Tokenizer
from tokkit.spec import BPE, AddedToken, ByteLevel, ChatPiece, bytes_to_piece

KINDS_OF_TEMPLATE = (
    "Cohere2|GLM-4.7|Qwen3.5|V3.2|gemma-4|Llama-3.1-8B-I|Phi|Nemo-I|gpt-oss|rwkv|Apriel"
)
"""A sample of real templates: one for each way to close a turn, to open a reply and to count."""
FIRST_MARKER = 256
_STOPS = (
    "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|END_OF_TURN_TOKEN|>", "<｜end▁of▁sentence｜>",
    "<|return|>", "<|call|>", "<|end|>", "<|observation|>", "<end_of_turn>", "<turn|>", "[e~[",
    "<|tool_response>", "<|end_of_text|>", "<seed:eos>", "<|assistant_end|>", "<|tools_suffix|>",
    "<|content_model_end_sampling|>", "<|eot|>", "<|endoftext|>", "<|end_of_msg|>",
    "<end_of_utterance>",
)  # fmt: skip
_CITY = {"type": "string", "description": "A city."}
_PARAMETERS = {"type": "object", "properties": {"city": _CITY}, "required": ["city"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "The weather.", "parameters": _PARAMETERS},
    }
]


def byte_tokenizer(special=("<s>", "</s>"), ordinary=(), **settings):
    """A tokenizer whose ids are bytes, then the special tokens, then the other added ones."""
    added = [
        AddedToken(id=id_, text=text, special=text in special)
        for id_, text in enumerate([*special, *ordinary], FIRST_MARKER)
    ]
    spec = Spec(
        model=BPE(pieces=[bytes_to_piece(bytes([byte])) for byte in range(256)], merges=[]),
        splitters=[ByteLevel()],
        decoders=[ByteLevel()],
        added_tokens=added,
        bos_id=FIRST_MARKER,
        eos_id=FIRST_MARKER + 1,
    )
    return Tokenizer(replace(spec, **settings))


def markers_in(tok, ids):
    """The added tokens among a byte tokenizer's ids."""
    return [tok.id_to_token(id_) for id_ in ids if id_ >= FIRST_MARKER]


def template_tokenizer(source):
    """A byte tokenizer with this chat template, and with the stop tokens of its model."""
    stops = [stop for stop in _STOPS if stop in source]
    if "<|observation|>" in source:  # GLM stops at the token that opens the next turn.
        stops += ["<|user|>"]
    if "<|return|>" in source:  # In these models <|end|> only ends one channel of a reply.
        stops.remove("<|end|>")
    ids = frozenset(range(FIRST_MARKER + 1, FIRST_MARKER + 2 + len(stops)))
    return byte_tokenizer(["<s>", "</s>", *stops], stop_ids=ids, chat_templates={"default": source})


def write_chat(messages, *, add_generation_prompt, **_):
    """A chat format in Python."""
    for index, message in enumerate(messages):
        yield from (ChatPiece("<s>", marker=True), ChatPiece(f"{message['role']}: "))
        yield ChatPiece(message["content"], message=index)
        yield ChatPiece("</s>", marker=True, message=index)
    if add_generation_prompt:
        yield from (ChatPiece("<s>", marker=True), ChatPiece("assistant: "))


def masked(tok, messages, **options):
    """The text of each stretch that a chat's mask covers."""
    ids, mask = tok.encode_chat_with_mask(messages, **options)
    runs = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
    return [tok.decode(id_ for id_, _ in run) for bit, run in runs if bit]


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def call(arguments, id="call00001"):
    return {"id": id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


def result(content, id="call00001", **fields):
    return {"role": "tool", "tool_call_id": id, "content": content, **fields}


# The model's texts begin with Zz or Rr, and the others with Qq.
TWO_TURNS = [user("Qq1"), assistant("Zz1"), user("Qq2"), assistant("Zz2")]
AGENT = [
    user("Qq1"),
    assistant("", reasoning_content="Rr1", tool_calls=[call({"city": "Zz1"})]),
    result("Qq2", name="weather"),
    assistant("Zz2", reasoning_content="Rr2"),
    user("Qq3"),
    assistant("Zz3", reasoning_content="Rr3"),
]


def conversations(extra=""):
    """Each kind of conversation as keyword arguments, with `extra` in each of its texts."""
    city = {"type": "string", "description": f'A <city> & "more"{extra}'}
    parameters = {"type": "object", "properties": {f"city{extra}": city}, "required": []}
    function = {"name": "weather", "description": f"Météo{extra}", "parameters": parameters}
    arguments = {f"city{extra}": f"Zürich{extra}", "days": [1, {"at": f"noon{extra}"}]}
    called = {"name": "weather", "arguments": arguments}
    question, answer = user(f" Is it warm?{extra}\n"), assistant(f"{extra}It is.")
    system = {"role": "system", "content": f"Be brief.{extra}"}
    return {
        "plain": {"messages": [question]},
        "system": {"messages": [system, question]},
        "multi-turn": {
            "messages": [
                question,
                assistant(f"<think>\nHm.{extra}\n</think>\n\nYes."),
                user(f"{extra}Sure?"),
                answer | {"reasoning_content": f"It was.{extra}"},
            ],
            "add_generation_prompt": False,
        },
        "tool-call": {
            "messages": [
                system,
                question,
                assistant(
                    "", tool_calls=[{"id": "call00001", "type": "function", "function": called}]
                ),
                {
                    "role": "tool",
                    "tool_call_id": "call00001",
                    "name": "weather",
                    "content": f"21{extra}",
                },
            ],
            "tools": [{"type": "function", "function": function}],
        },
        "prefill": {
            "messages": [question, assistant(f"I{extra} pick ")],
            "add_generation_prompt": False,
            "continue_final_message": True,
        },
        "parts": {
            "messages": [user([{"type": "text", "text": f"{extra}One"}, {"type": "image"}])],
            "documents": [{"title": f"Ferns{extra}", "text": f"They like shade.{extra}"}],
        },
    }
