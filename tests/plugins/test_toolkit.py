"""The toolkit, used as a stranger's plugin would."""

import json
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, processors

import tokkit
from tokkit import Family, Source, Spec, TokkitError
from tokkit.spec import WordLevel, WordPiece
from tokkit_plugins.toolkit import gguf, gguf_bpe
from tokkit_plugins.toolkit.classes import folder_format
from tokkit_plugins.toolkit.conventions import frame, turn_template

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


WORDS = Spec(model=WordLevel(pieces=["a", "b", "<s>", "</s>", "<cls>"]))
ROLES = {"bos": "<s>", "eos": "</s>", "cls": "<cls>"}


@pytest.mark.parametrize(
    ("single", "pair"),
    [
        ("$A", "$A $B:1"),
        ("<s> $A </s>", "<s> $A </s> </s> $B </s>"),
        ("<cls> $A </s>", "<cls> $A </s> $B:1 </s>:1"),
        ("$A </s> <cls>:2", "$A </s> $B:1 </s>:1 <cls>:2"),
    ],
)
@pytest.mark.filterwarnings("ignore:As tokenizer.json, the file does not hold")
def test_a_frame_is_that_of_template_processing(single, pair):
    ids = {piece: id_ for id_, piece in enumerate(WORDS.model.pieces)}
    reference = Tokenizer(models.WordLevel(ids))
    reference.post_processor = processors.TemplateProcessing(single, pair, list(ids.items()))
    tok = tokkit.Tokenizer(frame(WORDS, roles=ROLES, single=single, pair=pair))
    assert tok.encode("a") == reference.encode("a").ids
    written = Tokenizer.from_str(tok.export("tokenizer.json").decode())
    for texts in (["a"], ["a", "b"]):
        ours, theirs = written.encode(*texts), reference.encode(*texts)
        assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)
    assert (tok.bos_id, tok.eos_id, tok.spec.named_ids) == (2, 3, {"cls": 4})


@pytest.mark.parametrize(
    ("single", "pair", "cause"),
    [
        ("$A [SEP]", "$A $B", r"lacks '\[SEP\]'"),
        ("", "$A $B", r"must have \$A once"),
        ("$A", "$A </s>", r"must have \$A and \$B once"),
    ],
)
def test_a_wrong_frame_is_refused(single, pair, cause):
    with pytest.raises(TokkitError, match=cause):
        frame(WORDS, roles=ROLES, single=single, pair=pair)


@pytest.mark.parametrize(
    ("config", "claimed"),
    [
        ({"tokenizer_class": "FernTokenizer"}, True),
        ({"tokenizer_class": "FernTokenizerFast"}, True),
        ({"tokenizer_class": None, "model_type": "fern"}, True),
        ({"tokenizer_class": "BertTokenizer", "model_type": "fern"}, False),
        ({}, False),
    ],
)
def test_a_folder_format_claims_its_class_and_reads_its_files(tmp_path, config, claimed):
    files = {"vocab.txt": b"[UNK]", "rules": b"none"}
    for name, content in {**files, "config.json": json.dumps(config).encode()}.items():
        (tmp_path / name).write_bytes(content)
    fern = folder_format("fern", "FernTokenizer", *files, model_type="fern")
    source = tokkit.read_source(tmp_path, plugins=[fern])
    assert (source.format == "fern", source.metadata == files) == (claimed, claimed)
