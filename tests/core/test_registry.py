"""Plugins: found through entry points or passed in, working or broken."""

import json
import os
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import tokkit
from support.distributions import install
from support.hf_reference import dumped, tiny
from tokkit import Claim, Family, Format, Source, Spec, TokkitError
from tokkit.spec import WordLevel
from tokkit_plugins import wordpiece

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
BUILT_IN = sorted(PROJECT["project"]["entry-points"]["tokkit"])
WORDS = b"WORDS fern moss"


def words_format(name="words", **fields):
    return Format(
        name=name,
        **{
            "matches": lambda file: file.read(5) == b"WORDS",
            "read": lambda file: Source(model="words", pieces=file.read().decode().split()[1:]),
            **fields,
        },
    )


def words_family(name="words", specificity=100, **fields):
    claim = Claim(reason="it lists words", specificity=specificity)
    return Family(
        name=name,
        **{
            "claim": lambda source: claim if source.model == "words" else None,
            "build": lambda source: Spec(model=WordLevel(pieces=source.pieces)),
            **fields,
        },
    )


class WordsPlugin:
    @tokkit.hookimpl
    def tokkit_formats(self):
        return [words_format()]

    @tokkit.hookimpl
    def tokkit_families(self):
        yield words_family()


def fail(_):
    raise KeyError("oops")


def test_the_built_in_plugins_arrive_by_entry_point():
    found = [plugin for plugin in tokkit.list_plugins() if plugin.distribution == "tokkit"]
    assert [plugin.name for plugin in found] == BUILT_IN
    assert all(plugin.families or plugin.resolvers or plugin.reply_formats for plugin in found)
    assert all(plugin.version and not plugin.error for plugin in found)


def test_a_plugin_that_is_passed_in_serves_that_call_alone(engine):
    tok = tokkit.load(WORDS, plugins=[WordsPlugin()], engine=engine)
    assert (tok.encode("moss"), tok.family, tok.spec.format) == ([1], "words", "words")
    assert tok.spec.origins["family"] == "it lists words"
    with pytest.raises(TokkitError, match="not a tokenizer in any known format"):
        tokkit.load(WORDS)


def test_passing_a_plugin_that_is_installed_is_no_duplicate():
    assert tokkit.load(b"[UNK]", plugins=[wordpiece]).family == "wordpiece"
    assert tokkit.load(b"[UNK]", plugins=[wordpiece], disable=["wordpiece"]).family == "wordpiece"


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_specific_claim_wins_in_any_order(order):
    families = [words_family("general", 1), words_family("special", 2)][::order]
    assert tokkit.load(WORDS, plugins=[words_format(), *families]).family == "special"


def test_a_tie_of_families_names_both_and_the_way_to_choose():
    plugins = [words_format(), words_family("one"), words_family("two")]
    with pytest.raises(TokkitError, match=r"'one'.* and 'two'.*family='one'"):
        tokkit.load(WORDS, plugins=plugins)
    assert tokkit.load(WORDS, plugins=plugins, family="two").family == "two"


def test_a_tie_of_formats_names_both_and_the_way_to_choose():
    plugins = [words_format("one"), words_format("two"), words_family()]
    with pytest.raises(TokkitError, match=r"'one'.* and 'two'.*format='one'"):
        tokkit.load(WORDS, plugins=plugins)
    assert tokkit.load(WORDS, plugins=plugins, format="two").spec.format == "two"


def test_a_source_that_no_family_claims_is_an_error():
    with pytest.raises(TokkitError, match=r"no family claims this nameless\. Install"):
        tokkit.load(tokkit.Source(format="nameless", pieces=["a"]))
    with pytest.raises(TokkitError, match="no family claims this words"):
        tokkit.load(WORDS, plugins=[words_format()])


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(TokkitError, match=r"unknown family 'llama-3'.*'llama3'"):
        tokkit.load(dumped(tiny()), family="llama-3")
    with pytest.raises(TokkitError, match=r"cannot disable 'gpt2'.*'gpt2-bpe'"):
        tokkit.load(dumped(tiny()), disable=["gpt2"])


def test_a_tokenizer_json_loads_without_its_family(monkeypatch):
    assert tokkit.load(dumped(tiny())).family == "gpt2-bpe"
    tok = tokkit.load(dumped(tiny()), disable=["gpt2-bpe"])
    assert (tok.family, tok.encode("ab")) == (None, [256])
    monkeypatch.setenv("TOKKIT_DISABLE_PLUGINS", "spm, gpt2-bpe")
    assert tokkit.load(dumped(tiny())).family is None


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ([words_format("bad", matches=fail)], "KeyError: 'oops'"),
        ([words_format("bad", read=fail)], "KeyError: 'oops'"),
        ([words_format("bad", read=lambda file: {})], "gave a dict, not a tokkit.Source"),
        ([words_format(), words_family("bad", claim=fail)], "KeyError: 'oops'"),
        ([words_format(), words_family("bad", claim=lambda source: True)], "not a tokkit.Claim"),
        ([words_format(), words_family("bad", build=fail)], "KeyError: 'oops'"),
        ([words_format(), words_family("bad", build=lambda source: None)], "not a tokkit.Spec"),
    ],
)
def test_a_fault_in_a_plugins_code_names_the_plugin(plugins, message):
    with pytest.raises(TokkitError, match=f"^<bytes>: plugin 'bad'.*{message}"):
        tokkit.load(WORDS, plugins=plugins)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"TOKKIT_API_VERSION": 2}, "needs version 2 of the plugin API"),
        (
            {"tokkit_family": tokkit.hookimpl(lambda: [words_family()])},
            "unknown hook 'tokkit_family'",
        ),
        ({"tokkit_families": lambda: [words_family()]}, "lacks the decorator"),
        ({"tokkit_families": tokkit.hookimpl(lambda: ["x"])}, "not a tokkit.Family"),
        ({"tokkit_formats": tokkit.hookimpl(lambda: [words_format()] * 2)}, "'words' twice"),
        ({}, "none of the hooks"),
    ],
)
def test_a_plugin_that_is_passed_in_is_checked(attributes, message):
    with pytest.raises(TokkitError, match=message):
        tokkit.list_plugins(plugins=[SimpleNamespace(**attributes)])


def test_a_plugins_files_are_found_in_a_folder_by_content(tmp_path):
    (tmp_path / "README.md").write_text("A model.")
    (tmp_path / "lexicon.dat").write_bytes(WORDS)
    assert tokkit.load(tmp_path, plugins=[WordsPlugin()]).encode("moss") == [1]


INSTALLED = {
    "broken": "import a_module_that_is_missing",
    "misspelt": "import tokkit\n@tokkit.hookimpl\ndef tokkit_famlies(): return []",
    "future": "TOKKIT_API_VERSION = 99",
    "twin": """
        import tokkit
        @tokkit.hookimpl
        def tokkit_families():
            return [tokkit.Family(name="wordpiece", claim=lambda source: None, build=None)]
    """,
    "spm": "import tokkit\n@tokkit.hookimpl\ndef tokkit_families(): return []",
}
PROBE = """
import json, sys, warnings, tokkit

def outcome(source, **options):
    try:
        return tokkit.load(source, **options).family
    except tokkit.TokkitError as error:
        return str(error)

with warnings.catch_warnings(record=True, action="always") as caught:
    unaffected = outcome(sys.stdin.buffer.read())
json.dump({
    "unaffected": unaffected,
    "warnings": [str(each.message) for each in caught],
    "errors": {f"{p.name} of {p.distribution}": p.error for p in tokkit.list_plugins()},
    "contested": outcome(b"[UNK]"),
    "settled": outcome(b"[UNK]", disable=["acme-twin"]),
}, sys.stdout)
"""


@pytest.fixture(scope="module")
def among_faulty(tmp_path_factory):
    """What a new process finds when five faulty distributions are installed."""
    site = tmp_path_factory.mktemp("site")
    for name, code in INSTALLED.items():
        install(site, f"acme-{name}", name, textwrap.dedent(code))
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-c", PROBE]
    return json.loads(subprocess.check_output(command, input=dumped(tiny()), env=environment))


def test_faulty_plugins_are_reported_and_the_others_work(among_faulty):
    assert among_faulty["unaffected"] == "gpt2-bpe"
    for name in INSTALLED:
        assert any(f"'{name}' (acme-{name} 1.2)" in each for each in among_faulty["warnings"])


@pytest.mark.parametrize(
    ("plugin", "error"),
    [
        ("broken of acme-broken", "No module named 'a_module_that_is_missing'"),
        ("misspelt of acme-misspelt", "unknown hook 'tokkit_famlies'"),
        ("future of acme-future", "needs version 99"),
        ("twin of acme-twin", "family name 'wordpiece' is also used by plugin 'wordpiece' (tokkit"),
        ("wordpiece of tokkit", "also used by plugin 'twin' (acme-twin 1.2)"),
        ("spm of tokkit", "plugin name 'spm' is also used by plugin 'spm' (acme-spm 1.2)"),
    ],
)
def test_the_list_gives_each_plugins_fault(among_faulty, plugin, error):
    assert error in among_faulty["errors"][plugin]


def test_a_duplicate_name_is_an_error_until_one_side_is_disabled(among_faulty):
    assert "acme-twin" in among_faulty["contested"]
    assert among_faulty["settled"] == "wordpiece"


def test_one_plugin_needs_no_list_but_its_name_is_not_enough():
    assert tokkit.load(WORDS, plugins=WordsPlugin()).family == "words"
    for plugins in ("tokkit_words", ["tokkit_words"]):
        with pytest.raises(TokkitError, match="not names such as 'tokkit_words'"):
            tokkit.load(WORDS, plugins=plugins)


@pytest.mark.parametrize("result", [None, words_family()])
def test_a_hook_that_returns_no_list_is_refused(result):
    plugin = SimpleNamespace(tokkit_families=tokkit.hookimpl(lambda: result))
    with pytest.raises(TokkitError, match="tokkit_families must return a list"):
        tokkit.list_plugins(plugins=[plugin])


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (words_format, "filenames"),
        (words_format, "suffixes"),
        (words_family, "other_gguf_pres"),
        (words_family, "specificity"),
    ],
)
def test_a_str_in_the_wrong_place_is_refused_where_it_is_written(make, field):
    with pytest.raises(TypeError, match=f"{field} must be"):
        make(**{field: "*.words"})


def test_names_to_disable_compare_as_packaging_compares_them(tmp_path):
    install(tmp_path, "My-Plug", "mine", "raise SystemExit")
    found = "tokkit.list_plugins(disable=['my_plug'])"
    probe = f"import tokkit; print([p.name for p in {found} if p.disabled])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "TOKKIT_DISABLE_PLUGINS": "GPT2.bpe"}
    printed = subprocess.check_output([sys.executable, "-c", probe], env=environment, text=True)
    assert printed == "['gpt2-bpe', 'mine']\n"


def test_without_its_dist_info_tokkit_says_what_to_bundle():
    """A frozen application has the modules, but no finder of distributions."""
    probe = (
        "import sys, importlib.machinery as m, tokkit; del m.PathFinder.find_distributions;"
        "print(tokkit.load(sys.stdin.buffer.read()).family)"
    )
    done = subprocess.run([sys.executable, "-c", probe], input=dumped(tiny()), capture_output=True)
    assert done.stdout.strip() == b"None"
    assert b"bundle its dist-info folder" in done.stderr


def test_a_writer_can_ask_what_the_families_make_of_a_source():
    def write(spec, context):
        assert "words" in [family.name for family in context.families]
        assert context.build(Source(model="unheard of")) is None
        pieces = context.build(Source(model="words", pieces=spec.model.pieces)).model.pieces
        return " ".join(["WORDS", *pieces]).encode()

    plugins = [words_format(write=write, needs_context=True), words_family()]
    assert tokkit.load(WORDS, plugins=plugins).export("words", plugins=plugins) == WORDS
