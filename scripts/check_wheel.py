"""Checks an installed wheel without downloads: its kernel, plugins and Unicode tables work."""

import tokkit
from tokkit.testing import check_contract

VOCABULARY = b"[UNK]\n[CLS]\n[SEP]\ncafe\n##s\n!\n"

tok = tokkit.load(VOCABULARY, engine="native")
assert tok.encode("Cafés!") == [1, 3, 4, 5, 2]
check_contract(tok, round_trip="ids")
assert not [plugin for plugin in tokkit.list_plugins() if plugin.error]
print(f"{tokkit.__file__} works.")
