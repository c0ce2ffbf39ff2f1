"""`TokkitLlamaTokenizer` against llama-cpp-python's own tokenizer."""

import itertools
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from llama_cpp import Llama

import tokkit
from support import assets, models, references, texts
from tokkit.spec import AddedToken, Split, WordLevel
from tokkit_adapters.llama_cpp import TokkitLlamaTokenizer

NAMES = ("llama-bpe", "qwen2", "llama-spm", "bert-bge")
MARKERS = "a<|eot_id|> b<|im_end|> c</s> d [SEP]"


@cache
def adapter(name):
    return TokkitLlamaTokenizer(assets.gguf(name))


@pytest.mark.parametrize("name", NAMES)
def test_tokenize_gives_the_native_ids_for_every_kind_of_call(name):
    reference = references.llama_cpp_vocabulary(name)
    samples = [text for text in texts.AWKWARD if len(text) < 200]
    for text, add_bos, special in itertools.product([MARKERS, *samples], *[(False, True)] * 2):
        expected = reference.encode(text, add_special=add_bos, parse_special=special)
        if add_bos and expected[:2] == [reference.id("bos")] * 2 and name != "qwen2":
            del expected[0]  # A text that brings its own BOS gets no second one.
        assert adapter(name).tokenize(text.encode(), add_bos, special) == expected, text


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("special", [False, True])
def test_detokenize_gives_the_native_bytes(name, special):
    reference = references.llama_cpp_vocabulary(name)
    ids = [*range(400), *range(400, reference.size, 97), *range(reference.size)[-400:]]
    expected = [reference.token_bytes(id_, special=special) for id_ in ids]
    assert [adapter(name).detokenize([id_], special=special) for id_ in ids] == expected


@pytest.mark.parametrize("name", ["llama-spm", "smollm2"])
def test_one_space_goes_only_after_a_leading_bos(name, native):
    llama, tokenizer = native(name), TokkitLlamaTokenizer(models.tiny_gguf(name))
    words, bos = llama.tokenize(b"  a b", add_bos=False), llama.token_bos()
    for ids in ([], [bos], words, [bos, *words], [*words, bos, *words], [bos, bos, *words]):
        for special, before in itertools.product((False, True), (None, [], [bos], words)):
            assert tokenizer.detokenize(ids, before, special) == llama.detokenize(
                ids, before, special
            )
    assert tokenizer.detokenize(np.array([bos, *words])) == llama.detokenize([bos, *words])


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("smollm2", lambda: assets.hub(models.SMOLLM2) / "tokenizer.json"),
        ("llama-spm", references.tokenizer_bin),
    ],
    ids=["tokenizer.json", "tokenizer.bin"],
)
def test_another_format_keeps_the_same_contract(name, source, native, engine):
    llama = native(name)
    tokenizer = TokkitLlamaTokenizer(tokkit.load(source(), engine=engine))
    text = "Hi 😀  日本語<|im_end|> 123".encode()
    for add_bos, special in itertools.product((False, True), repeat=2):
        ids = llama.tokenize(text, add_bos, special)
        assert tokenizer.tokenize(text, add_bos, special) == ids
        for part in (ids, *([id_] for id_ in ids)):
            assert tokenizer.detokenize(part, special=special) == llama.detokenize(
                part, special=special
            )


def test_detokenize_does_not_depend_on_earlier_calls(native):
    llama, tokenizer = native("llama-spm"), adapter("llama-spm")
    ids = list(range(1000, 1040))
    for change in (
        lambda: ids.append(2),
        lambda: ids.extend([1, 500]),
        lambda: ids.__setitem__(3, 700),
        lambda: ids.insert(0, 1),
        lambda: ids.pop(),
        lambda: None,
    ):
        change()
        for special in (False, True):
            assert tokenizer.detokenize(ids, None, special) == llama.detokenize(ids, None, special)


def test_a_third_partys_family_keeps_the_contract():
    spec = tokkit.Spec(
        model=WordLevel(pieces=["?", "<go>", " ", "red", "kite"], unk_id=0),
        splitters=[Split(pattern=" ")],
        added_tokens=[AddedToken(id=1, text="<go>", special=True)],
        bos_id=1,
        add_bos=True,
    )
    lexicon = tokkit.Format(
        name="lex", matches=lambda file: file.read(3) == b"LEX", read=lambda _: tokkit.Source()
    )
    family = tokkit.Family(
        name="lex", claim=lambda _: tokkit.Claim(reason="a lexicon"), build=lambda _: spec
    )
    tokenizer = TokkitLlamaTokenizer(tokkit.load(b"LEX", plugins=[lexicon, family]))
    assert tokenizer.tokenize(b" red kite", True, False) == [1, 2, 3, 2, 4]
    assert tokenizer.tokenize(b"red<go>", False, True) == [3, 1]
    assert tokenizer.tokenize(b"<go>", False, False) == [0]
    assert tokenizer.detokenize([1, 2, 3, 2, 4]) == b"red kite"
    assert tokenizer.detokenize([1, 2, 3], special=True) == b"<go> red"


def test_it_pickles_and_has_the_native_tokenizers_text_methods(native):
    tokenizer = pickle.loads(pickle.dumps(adapter("llama-spm")))
    reference = native("llama-spm").tokenizer()
    assert tokenizer.encode("Hi</s> é") == reference.encode("Hi</s> é")
    assert tokenizer.decode([1, 15043, 3186]) == reference.decode([1, 15043, 3186])


def test_an_id_beyond_the_vocabulary_decodes_to_nothing():
    tokenizer = TokkitLlamaTokenizer(assets.hub("google-t5/t5-small"))
    assert tokenizer.detokenize([8, 32120], special=True) == b" the"


def test_a_plain_llama_streams_through_it():
    tokenizer = TokkitLlamaTokenizer(references.tokenizer_bin())
    llama = models.open_llama(Llama, models.tiny_gguf("llama-spm"), tokenizer=tokenizer)
    script = models.Script(references.llama_cpp_vocabulary("llama-spm").encode("Hi 😀 ok"))
    chunks = llama("Hello", stream=True, **script.options)
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == " Hi 😀 ok"
    assert script.prompt == [1, 15043]


@pytest.mark.parametrize(
    ("situation", "module", "remedy"),
    [
        ("sys.modules['llama_cpp'] = None", "", "llama-cpp-python>=0.3.38,<0.4"),
        ("import llama_cpp; llama_cpp.__version__ = '0.3.9'", "", "llama-cpp-python>=0.3.38"),
        ("import llama_cpp; llama_cpp.__version__ = '0.4.0rc1'", "", "llama-cpp-python>=0.3.38"),
        ("sys.modules['uvicorn'] = None", ".server", "llama-cpp-python[server]>=0.3.38"),
    ],
)
def test_a_missing_or_unsupported_host_says_what_to_install(situation, module, remedy):
    code = f"import sys; {situation}; import tokkit_adapters.llama_cpp{module}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1
    assert f"pip install '{remedy}" in result.stderr.splitlines()[-1]
