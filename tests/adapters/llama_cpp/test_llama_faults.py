"""Faults of llama-cpp-python's own tokenizers: of `LlamaHFTokenizer` first, then the native one."""

from dataclasses import replace

import pytest
from llama_cpp import Llama
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

import tokkit
from support import agents, assets, models
from support.models import Script, prompt_ids
from support.references import llama_cpp_vocabulary
from tokkit_adapters.llama_cpp import TokkitLlama, TokkitLlamaTokenizer

FAMILIES = ("llama-bpe", "qwen2", "llama-spm")


def script(name, text):
    return Script(llama_cpp_vocabulary(name).encode(text))


def texts_of(chunks):
    return [chunk["choices"][0]["text"] for chunk in chunks]


def test_a_string_prompt_gets_one_bos(ours):
    assert prompt_ids(ours("llama-bpe"), "Hello") == [128000, 9906]
    assert prompt_ids(ours("llama-spm"), "Hello") == [1, 15043]
    assert prompt_ids(ours("qwen2"), "Hello") == [9707]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("llama-bpe", "meta-llama-Llama-3.1-8B-Instruct"),
        ("llama-spm", "mistralai-Mistral-Nemo-Instruct-2407"),
    ],
)
def test_a_template_that_writes_bos_gets_no_second_one(name, template, native):
    source = assets.chat_template(template)
    overridden = tokkit.load(models.tiny_gguf(name), chat_template=source)
    llama = models.open_llama(TokkitLlama, models.tiny_gguf(name), tokenizer=overridden)
    messages = [{"role": "user", "content": "Hello"}]
    ids = prompt_ids(llama.create_chat_completion, messages)

    bos, eos = map(overridden.id_to_token, (llama.token_bos(), llama.token_eos()))
    text = Jinja2ChatFormatter(source, eos, bos)(messages=messages).prompt
    assert ids == native(name).tokenize(text.encode(), add_bos=False, special=True)
    assert ids[0] == llama.token_bos() not in ids[1:]


def test_control_text_stays_text_unless_special_is_asked_for(ours):
    llama = ours("qwen2")
    assert llama.tokenize(b"<|im_end|>", special=True) == [151645]
    ids = llama.tokenize(b"<|im_end|>", special=False)
    assert ids == llama_cpp_vocabulary("qwen2").encode("<|im_end|>") != [151645]


@pytest.mark.parametrize("name", FAMILIES)
def test_streaming_keeps_characters_whole(name, ours):
    text = "Hi 😀 日本語 ok"
    chunks = texts_of(ours(name)("a", stream=True, **script(name, text).options))
    assert "".join(chunks) == (f" {text}" if name == "llama-spm" else text)
    assert len(chunks) > 4


def test_sentencepiece_keeps_its_spaces_with_a_stop_string_and_in_logprobs(ours):
    llama, text = ours("llama-spm"), "one two three. four"
    chunks = llama("a", stream=True, stop=["two four", "."], **script("llama-spm", text).options)
    assert "".join(texts_of(chunks)) == " one two three"
    (choice,) = llama("a", logprobs=1, **script("llama-spm", "one two").options)["choices"]
    assert choice["logprobs"]["tokens"] == [" one", " two"]
    assert choice["logprobs"]["text_offset"] == [1, 5]


def test_invalid_bytes_do_not_vanish(ours, native):
    llama = ours("llama-spm")
    for text in (b"a\xffb", b"a\x80b", b"a\xe6\x97"):
        assert llama.detokenize(llama.tokenize(text)) == text
    assert llama.tokenize(b"a\x80b") == native("llama-spm").tokenize(b"a\x80b")
    llama = ours("llama-bpe")
    assert llama.detokenize(llama.tokenize(b"a\xffb")) == "a\ufffdb".encode()


def test_a_token_of_more_than_32_bytes_is_decoded(ours, native):
    text = b"a" + b" " * 41 + b"b"
    ids = native("llama-bpe").tokenize(text)
    assert ours("llama-bpe").detokenize(ids) == text
    (choice,) = ours("llama-bpe")("a", **Script(ids[1:]).options)["choices"]
    assert choice["text"] == text.decode()


def test_an_id_out_of_range_does_not_end_the_process(ours):
    llama = ours("llama-spm")
    assert llama.detokenize([15043, 32000, 2**40, 3186]) == b" Hello world"
    with pytest.raises(tokkit.TokkitError, match=r"-7.*32000"):
        llama.detokenize([-7])
    with pytest.raises(tokkit.TokkitError, match=r"40000.*32000"):
        llama([1, 40000])


def test_a_prompt_that_starts_with_bos_gets_no_second_one(ours):
    assert prompt_ids(ours("llama-bpe"), "<|begin_of_text|>Hello") == [128000, 9906]
    assert prompt_ids(ours("llama-spm"), "<s>Hello") == [1, 15043]


@pytest.mark.parametrize("prompt", ["", []])
@pytest.mark.parametrize("stream", [False, True])
def test_an_empty_prompt_without_bos_is_explained(prompt, stream, ours):
    with pytest.raises(tokkit.TokkitError, match="prompt is empty"):
        ours("qwen2")(prompt, stream=stream)


@pytest.mark.parametrize("suffix_first", [False, True])
def test_suffix_sends_the_fill_in_the_middle_tokens(suffix_first):
    llama = models.open_llama(TokkitLlama, models.tiny_gguf("starcoder"), spm_infill=suffix_first)
    reference = llama_cpp_vocabulary("starcoder")
    before = [reference.id("fim_pre"), *reference.encode("def f(<fim_pad>")]
    after = [reference.id("fim_suf"), *reference.encode("x): <fim_middle>")]
    sides = after + before if suffix_first else before + after
    ids = prompt_ids(llama, "def f(<fim_pad>", suffix="x): <fim_middle>")
    assert ids == [*sides, reference.id("fim_mid")]


def test_a_sentencepiece_suffix_gets_no_prefix_space(tmp_path):
    markers = {32000: ("▁<PRE>", 3), 32001: ("▁<SUF>", 3), 32002: ("▁<MID>", 3)}
    changes = models.with_tokens("llama-spm", markers)
    llama = models.open_llama(
        TokkitLlama, models.write_tiny_gguf(tmp_path / "code.gguf", "llama-spm", changes)
    )
    # ▁Hello is 15043, and world 11526 where ▁world is 3186.
    assert prompt_ids(llama, "Hello", suffix="world") == [1, 32000, 15043, 32001, 11526, 32002]
    assert prompt_ids(llama, "", suffix=" world") == [1, 32000, 32001, 3186, 32002]


def test_suffix_on_a_model_without_those_tokens_is_refused_unless_empty(ours):
    with pytest.raises(tokkit.TokkitError, match="fill-in-the-middle"):
        ours("llama-spm")("Hello", suffix="world")
    assert prompt_ids(ours("llama-spm"), "Hello", suffix="") == [1, 15043]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("stop", ["<|start_header_id|>", "<|start_header_id|>B"])
def test_a_stop_string_may_name_a_control_token(stop, stream, ours):
    ids = [32, 128007, 128006, 33, 34]
    response = ours("llama-bpe")("a", stop=[stop], stream=stream, **Script(ids).options)
    assert "".join(texts_of(response if stream else [response])) == "A"


def test_the_control_tokens_that_llama_cpp_shows_are_shown_with_any_tokenizer():
    path = agents.gguf("gpt-oss")
    spec = tokkit.load(path).spec
    all_special = [replace(token, special=True) for token in spec.added_tokens]
    original = tokkit.Tokenizer(replace(spec, added_tokens=all_special))
    ids = original.encode("<|channel|>a<|message|>b<|end|><|im_start|>c", parse_special=True)
    llamas = [
        models.open_llama(Llama, path),
        models.open_llama(Llama, path, tokenizer=TokkitLlamaTokenizer(original)),
        models.open_llama(TokkitLlama, path, tokenizer=original),
    ]
    texts = texts_of(llama("a", **Script(ids).options) for llama in llamas)
    assert texts == ["<|channel|>a<|message|>b<|end|>c"] * 3


def test_a_handler_that_evaluates_an_image_may_leave_garbage_in_the_prompt():
    def handler(*, llama, **_):
        """Does to the model what llama-cpp-python's vision handlers do."""
        llama.reset()
        llama.eval([1, 15043, 15043, 3186])
        llama.input_ids[1:3] = -1431655766
        prompt = llama.input_ids[: llama.n_tokens].tolist()
        return llama.create_completion(prompt=prompt, **Script([3186]).options)

    llama = models.open_llama(TokkitLlama, models.tiny_gguf("llama-spm"), chat_handler=handler)
    assert texts_of([llama.create_chat_completion([])]) == [" world"]
