"""The toolkit, used as a stranger's plugin would."""

from dataclasses import replace

import pytest

import tokkit
from tokkit import Family, Source, TokkitError
from tokkit.spec import WordPiece
from tokkit_plugins.toolkit import gguf, gguf_bpe
from tokkit_plugins.toolkit.conventions import turn_template

FILE = Source(
    format="gguf",
    model="gpt2",
    pieces=["1", "2", "12", "21", "<s>", "<|im_end|>"],
    merges=[("1", "2"), ("2", "1")],
    metadata={"tokenizer.ggml.pre": "merlin-2", "tokenizer.ggml.bos_token_id": 4},
)
MERLIN = gguf_bpe.family(
    "merlin",
    {
        "merlin-1": gguf_bpe.PreTokenizer(splits=[r"\d"]),
        "merlin-2": gguf_bpe.PreTokenizer(splits=[r"\d\d"], add_bos=True),
    },
)


def test_a_table_of_names_is_a_family_that_reads_and_writes_them():
    tok = tokkit.load(FILE, plugins=[MERLIN])
    assert (tok.family, tok.encode("2121"), tok.stop_ids) == ("merlin", [4, 3, 3], {5})
    written = tokkit.read_source(tok.export("gguf", plugins=[MERLIN]))
    assert written.metadata["tokenizer.ggml.pre"] == "merlin-2"


def test_that_family_refuses_another_kind_of_file():
    with pytest.raises(TokkitError, match=r"merlin cannot read a vocab\.txt"):
        tokkit.load(b"[UNK]", plugins=[MERLIN], family="merlin")


def test_a_new_gguf_model_gets_llama_cpps_rules():
    def build(source):
        model = WordPiece(pieces=gguf.pieces(source), continuing_prefix="")
        return gguf.base_spec(source, model, gguf.Defaults(add_bos=True))

    family = Family(name="greedy", build=build)
    tok = tokkit.load(replace(FILE, model="greedy"), plugins=[family], family="greedy")
    assert (tok.encode("212<|im_end|>", parse_special=True), tok.stop_ids) == ([4, 3, 1, 5], {5})


def test_a_turn_template_writes_its_arguments_as_they_are():
    template = turn_template(start="▁🪁", before_role="it's\\", after_role="\r\n$x", end="}}")
    tok = tokkit.load(FILE, plugins=[MERLIN], chat_template=template)
    prompt = tok.render_chat([{"role": "user", "content": "1"}], add_generation_prompt=False)
    assert prompt == "▁🪁it's\\user\r\n$x1}}"
