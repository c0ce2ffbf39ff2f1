"""Grammars in llama.cpp's GBNF: for JSON schemas, and the check that llama.cpp accepts one."""

import json
from collections.abc import Mapping
from typing import Any

import llama_cpp
from llama_cpp import Llama
from llama_cpp.llama_grammar import PRIMITIVE_RULES, LlamaGrammar, SchemaConverter

from tokkit import TokkitError
from tokkit_adapters.llama_cpp import patterns

# The converter's own rule also admits control characters, which JSON forbids in a string.
_JSON_CHARACTER = r'[^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4})'
_LARGEST_MAXIMUM = 500
"""The converter nests a group for each item up to `maxItems` or `maxLength`."""


def check(llama: Llama, grammar: LlamaGrammar) -> None:
    """Refuse a grammar that would crash the process."""
    vocabulary = llama._model.vocab
    if llama_cpp.llama_vocab_type(vocabulary) == llama_cpp.LLAMA_VOCAB_TYPE_NONE:
        raise TokkitError(
            "llama.cpp has no vocabulary for this model, so it cannot follow a grammar. "
            "Leave out grammar and response_format, and do not force a tool call."
        )
    source, root = grammar._grammar.encode(errors="replace"), grammar._root.encode()
    if not (sampler := llama_cpp.llama_sampler_init_grammar(vocabulary, source, root)):
        raise TokkitError("llama.cpp cannot parse this grammar. Its log has the reason.")
    llama_cpp.llama_sampler_free(sampler)


def literal(text: str) -> str:
    """The GBNF that matches exactly this text."""
    return json.dumps(text, ensure_ascii=False)


def json_rules(schema: Mapping[str, Any], name: str) -> str:
    """Rules, one a line, among which the rule `name` matches the JSON values of a schema."""
    converter = _Converter(schema, name)
    top = converter.visit(schema, f"{name}-json")
    rules = {**converter._rules, "char": _JSON_CHARACTER, name: top}
    return "\n".join(f"{key} ::= {rule}" for key, rule in rules.items())


class _Converter(SchemaConverter):
    """llama-cpp-python's converter, for rules that share a grammar with other schemas' rules."""

    def __init__(self, schema: Mapping[str, Any], prefix: str) -> None:
        options = {"allow_fetch": False, "dotall": False, "raw_pattern": False}
        super().__init__(prop_order={}, **options)  # type: ignore[no-untyped-call]
        self._schema, self._prefix = schema, prefix
        self._rule_by_reference: dict[str, str] = {}

    def visit(self, schema: Any, name: str) -> Any:
        """A part of the schema that cannot be converted admits any value."""
        try:
            if schema != {}:
                return super().visit(self._simplified(schema), name)  # type: ignore[no-untyped-call]
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
            pass
        return self._add_primitive("value", PRIMITIVE_RULES["value"])

    @staticmethod
    def _simplified(schema: Any) -> Any:
        """The schema in a form that the converter reads rightly."""
        if len(schema.get("allOf", ())) == 1 and "properties" not in schema:
            return _Converter._simplified(schema["allOf"][0])
        schema = {
            key: value
            for key, value in schema.items()
            if key not in ("maxItems", "maxLength") or (value or 0) <= _LARGEST_MAXIMUM
        }
        # With a list of types, it would forget `enum`, `properties` and the rest.
        if isinstance(schema.get("type"), list) and "enum" not in schema:
            return {"anyOf": [schema | {"type": kind} for kind in schema["type"]]}
        return {"enum": schema["enum"]} if "enum" in schema else schema

    def _visit_pattern(self, pattern: str, name: str) -> Any:
        """A pattern that cannot be converted admits any string."""
        inside = patterns.expression(pattern, "char") or "char*"
        return self._add_rule(name, rf'"\"" {inside} "\"" space')  # type: ignore[no-untyped-call]

    def _resolve_ref(self, ref: str) -> str:
        if ref not in self._rule_by_reference:
            target = self._schema
            for key in ref.removeprefix("#").split("/")[1:] if ref[:1] == "#" else [ref]:
                target = target[key]
            name = f"{self._prefix}-ref{len(self._rule_by_reference)}"
            self._rule_by_reference[ref] = name
            self._rules[name] = self.visit(target, f"{name}-json")
        return self._rule_by_reference[ref]

    def _generate_constant_rule(self, value: Any) -> str:
        return literal(json.dumps(value, ensure_ascii=False))
