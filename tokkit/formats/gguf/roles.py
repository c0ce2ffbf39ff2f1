"""The keys under which a GGUF names its BOS, EOS and other tokens with a role."""

from collections.abc import Mapping

GGUF_ROLE_KEYS: Mapping[str, tuple[str, ...]] = {
    role: tuple(f"tokenizer.ggml.{name}_token_id" for name in names)
    for role, *names in (
        ("bos", "bos"),
        ("eos", "eos"),
        ("unk", "unknown"),
        ("pad", "padding"),
        ("sep", "seperator"),  # Misspelt in the format.
        ("mask", "mask"),
        ("eot", "eot"),
        ("eom", "eom"),
        ("fim_prefix", "fim_pre", "prefix"),
        ("fim_suffix", "fim_suf", "suffix"),
        ("fim_middle", "fim_mid", "middle"),
        ("fim_pad", "fim_pad"),
        ("fim_repo", "fim_rep"),
        ("fim_separator", "fim_sep"),
    )
}
"""For each role, such as `bos`, the GGUF key that holds its id, followed by any older key."""
