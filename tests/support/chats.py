"""Conversations, and a small tokenizer on which any chat template can be tried."""

from dataclasses import replace

from tokkit import Spec, Tokenizer
from tokkit.spec import BPE, AddedToken, ByteLevel, bytes_to_piece

FIRST_MARKER = 256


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


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def conversations(extra=""):
    """Each kind of conversation as keyword arguments, with `extra` in each of its texts."""
    city = {"type": "string", "description": f'A <city> & "more"{extra}'}
    parameters = {"type": "object", "properties": {f"city{extra}": city}, "required": []}
    function = {"name": "weather", "description": f"Météo{extra}", "parameters": parameters}
    arguments = {f"city{extra}": f"Zürich{extra}", "days": [1, {"at": f"noon{extra}"}]}
    call = {"name": "weather", "arguments": arguments}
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
                    "", tool_calls=[{"id": "call00001", "type": "function", "function": call}]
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
