"""The recipes for grammar libraries, as the docs give them, on GGUF vocabularies."""

import ast
from pathlib import Path

import llguidance
import numpy as np
import outlines_core
import pytest
import xgrammar

import tokkit
from support import pages

PAGE = Path(__file__).parents[3] / "docs/recipes.md"
SCHEMA = '{"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}'
PADDING = 64


@pytest.fixture(scope="module")
def recipes():
    """The functions that the page defines."""
    names = {module.__name__: module for module in (llguidance, outlines_core, tokkit, xgrammar)}
    for example in pages.examples(PAGE.read_text(encoding="utf-8")):
        functions = [n for n in ast.parse(example.code).body if isinstance(n, ast.FunctionDef)]
        exec(compile(ast.Module(functions, []), PAGE, "exec"), names)
    return names


def by_llguidance(recipes, tok):
    vocabulary = recipes["for_llguidance"](tok, tok.vocab_size + PADDING)
    matcher = llguidance.LLMatcher(vocabulary, llguidance.grammar_from("json_schema", SCHEMA))
    return matcher.consume_token, lambda: set_bits(matcher.compute_bitmask())


def by_xgrammar(recipes, tok):
    vocabulary = recipes["for_xgrammar"](tok, tok.vocab_size + PADDING)
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)
    matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(SCHEMA))

    def allowed():
        matcher.fill_next_token_bitmask(mask := xgrammar.allocate_token_bitmask(1, size))
        return set_bits(mask.numpy().tobytes())

    size = vocabulary.vocab_size
    return matcher.accept_token, allowed


def by_outlines(recipes, tok):
    pattern = outlines_core.json_schema.build_regex_from_schema(SCHEMA)
    guide = outlines_core.Guide(outlines_core.Index(pattern, recipes["for_outlines"](tok)))
    return guide.advance, lambda: recipes["allowed_ids"](tok, guide)


def set_bits(data):
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return set(np.flatnonzero(bits).tolist())


@pytest.mark.parametrize("library", [by_llguidance, by_xgrammar, by_outlines])
@pytest.mark.parametrize("name", ["llama3", "spm"])
def test_a_string_takes_no_control_token_and_every_stop_id_ends_it(recipes, load, library, name):
    tok = load(name)
    controls = {token.id for token in tok.spec.added_tokens if token.special}
    assert controls >= tok.stop_ids
    assert name != "llama3" or len(tok.stop_ids) > 1
    advance, allowed = library(recipes, tok)
    for id_ in tokkit.encode_fragment(tok, '{"a":"Tromsø <s> 🪁 凧"}'):
        now = allowed()
        assert id_ in now
        assert not now & controls
        assert max(now) < tok.vocab_size
        advance(id_)
    assert allowed() == tok.stop_ids
