"""A third party's family builds on a built-in one, and so gets llama.cpp's token rules."""

from dataclasses import replace

import pytest

import tokkit
from support import assets, models, references
from support.hf_reference import dumped, tiny
from support.sampling import sample
from tokkit import Claim, Family, TokkitError
from tokkit.spec import ByteLevel, Split
from tokkit.testing import check_contract
from tokkit_adapters.llama_cpp import TokkitLlama

PRE = "tokenizer.ggml.pre"
STARCODER = (r"\p{N}", r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)")


def claim(source):
    return Claim(reason="its name") if source.metadata.get(PRE) == "kestrel" else None


def build(source):
    splits = [Split(pattern=pattern) for pattern in STARCODER]
    return replace(source.spec, splitters=[*splits, ByteLevel()])


KESTREL = Family(name="kestrel", base="gpt2-bpe", claim=claim, build=build)


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    """StarCoder's vocabulary under a name that nobody knows."""
    target = tmp_path_factory.mktemp("kestrel") / "kestrel.gguf"
    return references.changed_gguf(assets.gguf("starcoder"), target, {PRE: "kestrel"})


def test_a_new_name_gives_what_llama_cpp_gives_under_the_old_one(renamed):
    with pytest.raises(TokkitError, match="unknown pre-tokenizer 'kestrel'"):
        tokkit.load(renamed)
    tok, oracle = (
        tokkit.load(renamed, plugins=[KESTREL]),
        references.llama_cpp_vocabulary("starcoder"),
    )
    check_contract(tok, reference=oracle.encode, round_trip=None)
    text = "<fim_prefix>a<|endoftext|>"
    assert tok.encode(text, parse_special=True) == oracle.encode(text, parse_special=True)
    assert (tok.family, tok.stop_ids) == ("kestrel", oracle.stop_ids())


def test_a_model_with_the_new_name_runs_in_llama_cpp(tmp_path):
    path = models.write_tiny_gguf(tmp_path / "model.gguf", "starcoder", {PRE: "kestrel"})
    llm = models.open_llama(TokkitLlama, path, tokenizer=tokkit.load(path, plugins=[KESTREL]))
    expected = references.llama_cpp_vocabulary("starcoder").encode("x =  123")
    llm("x =  123", max_tokens=1)
    assert llm.input_ids[: len(expected)].tolist() == expected


def test_naming_the_family_gives_an_unknown_name_its_split(tmp_path):
    path = references.changed_gguf(assets.gguf("gpt-2"), tmp_path / "a.gguf", {PRE: "kestrel"})
    text = "It's  1234567!\n\n"
    expected = references.llama_cpp_vocabulary("gpt-2").encode(text)
    assert tokkit.load(path, family="gpt2-bpe").encode(text) == expected


def test_a_base_may_have_a_base(renamed):
    merlin = Family(
        name="merlin",
        base="kestrel",
        claim=lambda source: None,
        build=lambda source: replace(source.spec, pad_id=7),
    )
    tok = tokkit.load(renamed, plugins=[KESTREL, merlin], family="merlin")
    assert (tok.family, tok.pad_id, len(tok.spec.splitters)) == ("merlin", 7, 3)


def test_a_missing_base_is_named(renamed):
    with pytest.raises(
        TokkitError, match="base of the family 'kestrel': unknown family 'gpt2-bpe'"
    ):
        tokkit.load(renamed, plugins=[KESTREL], disable=["gpt2-bpe"])


def test_a_circle_of_bases_is_refused(renamed):
    other = Family(name="merlin", base="kestrel", claim=lambda source: None, build=build)
    with pytest.raises(TokkitError, match="'kestrel' -> 'merlin' -> 'kestrel'"):
        tokkit.load(renamed, plugins=[replace(KESTREL, base="merlin"), other])


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
@pytest.mark.parametrize(
    "names", sample([{"gguf_pre": "kestrel"}, {"other_gguf_pres": ["kestrel"]}], "'gguf_pre'")
)
def test_a_written_gguf_gets_the_name_of_a_family_that_is_passed_in(names, tmp_path):
    splitters = [Split(pattern=r"\S\S?"), ByteLevel()]  # No name of llama.cpp's splits so.
    family = replace(
        KESTREL, build=lambda source: replace(source.spec, splitters=splitters), **names
    )
    tok = tokkit.Tokenizer(replace(tokkit.load(dumped(tiny())).spec, splitters=splitters))
    path = tmp_path / "out.gguf"
    tok.save(path, plugins=[family])
    assert references.unpack(references.gguf_keys(path)[PRE]) == "kestrel"
    assert tok.export("gguf", plugins=[family]) == path.read_bytes()


@pytest.mark.filterwarnings("ignore::tokkit.TokkitWarning")
def test_a_gguf_written_again_keeps_its_new_name(renamed, tmp_path):
    tokkit.load(renamed, plugins=[KESTREL]).save(tmp_path / "out.gguf", plugins=[KESTREL])
    assert references.unpack(references.gguf_keys(tmp_path / "out.gguf")[PRE]) == "kestrel"
