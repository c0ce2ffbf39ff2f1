"""RWKV, PLaMo, Carbon and llama3.c, each against its own tool."""

import struct
import warnings

import pytest

import tokkit
from support import assets, comparison, references, vocabularies
from support.hf_reference import dumped, tiny
from support.texts import AWKWARD

GGUFS = {
    "rwkv": ("rwkv-trie", vocabularies.rwkv_gguf),
    "plamo2": ("plamo-unigram", lambda: vocabularies.plamo_gguf("plamo2")),
    "plamo3": ("plamo-unigram", lambda: vocabularies.plamo_gguf("plamo3")),
    "carbon": ("hybrid-dna", lambda: vocabularies.dna_gguf(carbon_14b=False)),
    "carbon-14b": ("hybrid-dna", lambda: vocabularies.dna_gguf(carbon_14b=True)),
}
TRAPS = (*vocabularies.DNA_FRAGMENTS, "<|plamo:x|>", "||||", "\uee00", "\ufeff", "AC GT " * 4)
TEXTS = [*AWKWARD, *comparison.generated(150, *TRAPS, parts=20), *comparison.real(4000)]


@pytest.mark.parametrize("name", GGUFS)
def test_a_gguf_has_the_ids_bytes_and_stops_of_llama_cpp(name):
    family, path = GGUFS[name][0], GGUFS[name][1]()
    tokenizer, reference = tokkit.load(path), references.LlamaCpp(path)
    assert tokenizer.family == family
    texts = [*TEXTS, *comparison.generated(30, *comparison.added_texts(tokenizer)[:6])]
    reloaded = tokkit.load(tokenizer.export("tokkit"))
    assert comparison.mismatches(reloaded, reference, texts, parse_special=True) == []
    assert tokenizer.encode("a") == reference.encode("a", add_special=True)
    assert tokenizer.stop_ids == reference.stop_ids()
    for id_ in sorted(set(range(0, reference.size, 17)) - tokenizer.spec.silent_ids):
        assert tokenizer.token_bytes(id_) == reference.token_bytes(id_)
    reference.close()


@pytest.mark.parametrize(("name", "text"), [("rwkv", "<s>[PAD65530]"), ("plamo2", "<|plamo:eos|>")])
def test_text_that_spells_a_control_token_stays_text(name, text):
    tokenizer = tokkit.load(GGUFS[name][1]())
    assert tokenizer.decode(tokenizer.encode(text), skip_special=True) == text


def test_rwkvs_text_vocabulary_has_the_ids_of_its_package(tmp_path):
    # The package takes half a gigabyte for the whole vocabulary, which `make conformance` compares.
    lines = vocabularies.rwkv_text().read_bytes().splitlines(keepends=True)
    path = tmp_path / vocabularies.rwkv_text().name
    path.write_bytes(b"".join(lines[:1000] + lines[1000::30]))
    tokenizer, reference = tokkit.load(path.parent), vocabularies.Rwkv(path)
    for each in (tokenizer, tokkit.Tokenizer(tokenizer.spec, engine="python")):
        assert comparison.mismatches(each, reference, TEXTS) == []
    tokens = reference.tokenizer.idx2token
    assert {id_: tokenizer.token_bytes(id_) for id_ in tokens} == tokens
    assert tokenizer.stop_ids == {0}


BYTES = "".join(f"{byte + 1} {bytes([byte])!r} 1\n" for byte in range(256))
SMALL = BYTES + "257 'é\u2028' 5\n258 \"it's\" 4\n"


@pytest.mark.parametrize(
    "data",
    [
        SMALL.encode(),
        SMALL.rstrip().encode("utf-8-sig"),
        SMALL.replace("\n", "\r\n").encode("utf-16"),
        f"\n{SMALL}\n".replace("\n", " \r").encode(),
    ],
    ids=["plain", "bom", "windows", "loose"],
)
def test_an_rwkv_vocabulary_is_the_same_however_it_was_saved(data):
    assert tokkit.load(data).encode("é\u2028it's!") == [257, 258, ord("!") + 1]


def test_an_rwkv_folder_names_its_end_token(tmp_path):
    (tmp_path / "rwkv_vocab_v20230424.txt").write_text(SMALL, "utf-8")
    (tmp_path / "tokenizer_config.json").write_text(
        '{"added_tokens_decoder": {"0": {"content": "<s>", "special": true}}}'
    )
    assert tokkit.load(tmp_path).encode("<s>", parse_special=True) == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BYTES + "257 'ab", "line 257"),
        (BYTES + "257 'ab' 3", "line 257"),
        (BYTES + "257 'a'+'b' 2", "line 257"),
        (BYTES + "257 print('ab') 2", "line 257"),
        (BYTES + r"257 '\ud800' 3", "line 257"),
        (BYTES + "256 'ab' 2", "id 256 on line 257 is taken"),
        (BYTES + "999999999 'ab' 2", "limit"),
        (BYTES[: BYTES.index("129 ")], "no token for 115 of the bytes"),
    ],
    ids=lambda value: value[-14:],
)
def test_a_wrong_rwkv_vocabulary_is_refused_with_the_cause(text, message):
    with pytest.raises(tokkit.TokkitError, match=message):
        tokkit.load(text.encode())


def test_llama3c_has_llama_3s_ids():
    tokenizer = tokkit.load(vocabularies.llama3c_bin())
    reference = references.tiktoken_encoding("llama3")
    assert comparison.mismatches(tokenizer, reference, comparison.usual_texts(tokenizer)) == []
    assert tokenizer.encode("fern<|eot_id|>", parse_special=True) == [128000, 79833, 128009]
    assert (tokenizer.family, tokenizer.vocab_size) == ("llama3", 128256)
    assert tokenizer.stop_ids == {128001, 128008, 128009}


def test_ranks_without_llama_3s_control_tokens_are_refused():
    records = (struct.pack("<fIB", id_, 1, (id_ + 33) % 256) for id_ in range(256))
    with pytest.raises(tokkit.TokkitError, match=r"ranks, but not Llama 3's.*cut short"):
        tokkit.load(struct.pack("<I", 1) + b"".join(records))


def test_a_piece_that_is_not_utf8_has_its_own_bytes_and_matches_no_text(tmp_path, engine):
    keys = references.gguf_keys(assets.gguf("llama-spm"))
    pieces = references.unpack(keys["tokenizer.ggml.tokens"])
    # The third is the only piece of its byte, and the fourth repeats a byte piece.
    changed = {31990: "▁a".encode() + b"\xe2\x82", 31991: b"\xac\xff", 3 + 0xF0: b"\xf0"}
    changed[31992] = b"\x9f"
    for id_, data in changed.items():
        pieces[id_] = data
    kinds = references.unpack(keys["tokenizer.ggml.token_type"])
    kinds[3 + 0xF0] = 1
    changes = {"tokenizer.ggml.tokens": pieces, "tokenizer.ggml.token_type": kinds}
    path = references.changed_gguf(assets.gguf("llama-spm"), tmp_path / "raw.gguf", changes)
    tokenizer, reference = tokkit.load(path, engine=engine), references.LlamaCpp(path)
    for each in (tokenizer, tokkit.load(tokenizer.export("tokkit"))):
        assert list(map(each.token_bytes, changed)) == list(map(reference.token_bytes, changed))
        texts = ["a\ufffd", "\ufffd\ufffd", "\ufffd", "😀", "a<0xE2><0x82>"]
        assert comparison.mismatches(each, reference, texts) == []
    reference.close()


@pytest.mark.parametrize(
    ("keys", "between"),
    [({"add_sep_token": True}, [2, 0]), ({"add_sep_token": False}, [2]), ({}, [2])],
)
def test_a_pair_is_framed_as_llama_cpp_frames_it_for_reranking(tmp_path, keys, between):
    keys = {"add_eos_token": True, "seperator_token_id": 0, **keys}
    changes = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    path = references.changed_gguf(assets.gguf("llama-spm"), tmp_path / "pair.gguf", changes)
    assert tokkit.load(path).tokenize("rain", "Hello").ids == [1, 17251, *between, 15043, 2]


def test_a_pairs_layout_survives_conversion_to_gguf():
    frame = {"type": "RobertaProcessing", "cls": ["<s>", 259], "sep": ["</s>", 260]}
    flags = {"trim_offsets": False, "add_prefix_space": False}
    original = tokkit.load(dumped(tiny(post_processor=frame | flags)))
    with warnings.catch_warnings(action="ignore"):  # Of Unicode's versions.
        converted = tokkit.load(original.export("gguf"))
    for tokens in (original.tokenize("ab", "12"), converted.tokenize("ab", "12")):
        assert (tokens.ids, tokens.type_ids) == ([259, 256, 260, 260, 258, 260], [0] * 6)
