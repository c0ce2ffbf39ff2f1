"""Opens what `from_pretrained` is given, with transformers' own keywords for finding it."""

import glob
import inspect
import os
import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import tokkit
from tokkit import Tokenizer, TokkitError
from tokkit_adapters.transformers.defaults import CREDENTIALS

_TOKKIT_OPTIONS = frozenset(inspect.signature(tokkit.load).parameters) - {"source", "chat_template"}
_ENGINE_OPTIONS = ("cache_size", "engine")
_DOWNLOAD_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")
_TOKENIZER_FILES = ("*.json", "*.txt", "*.model", "*.tiktoken", "*.jinja")
# No vision projector, importance matrix or later part of a split model holds a tokenizer.
_MODEL_FILE = r"(?!.*mmproj|imatrix|.*-(?!00001)\d{5}-of-)[^/]+\.(gguf|tqm)"
# Those for choosing a class, and those that a pipeline passes to its model and its tokenizer alike.
_IGNORED_KEYWORDS = frozenset({
    "_commit_hash", "_from_auto", "_from_pipeline", "code_revision", "config", "device_map",
    "dtype", "from_slow", "proxies", "resume_download", "tokenizer_type", "torch_dtype",
    "trust_remote_code", "use_fast",
})  # fmt: skip


class LoadError(TokkitError, OSError):
    """Programs written for transformers catch a failed `from_pretrained` as an `OSError`."""


def with_one_credential(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with a secret under `token` alone, where transformers keeps it out of files."""
    rest = {name: value for name, value in keywords.items() if name not in CREDENTIALS}
    given = [keywords[name] for name in CREDENTIALS if keywords.get(name) is not None]
    return rest | {"token": given[0]} if given else rest


def pop_engine_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the keywords that configure tokkit's engine."""
    return {name: keywords.pop(name) for name in _ENGINE_OPTIONS if name in keywords}


def is_for_tokkit(source: Any, keywords: dict[str, Any]) -> bool:
    """Whether the call has a source or a keyword that only tokkit handles correctly."""
    own = _TOKKIT_OPTIONS - {"revision", *_ENGINE_OPTIONS} | {"gguf_file"}
    if not isinstance(source, str | os.PathLike) or Path(source).expanduser().is_file():
        return True
    return any(keywords.get(name) is not None for name in own)


def load(source: Any, keywords: dict[str, Any]) -> tuple[Tokenizer, dict[str, Any]]:
    """The tokenizer, and the keywords that are left for the constructor."""
    rest = {name: value for name, value in keywords.items() if name not in _IGNORED_KEYWORDS}
    options = {name: rest.pop(name) for name in _TOKKIT_OPTIONS if name in rest}
    given = {name: rest.pop(name, None) for name in _DOWNLOAD_OPTIONS}
    download = {name: value for name, value in given.items() if value}
    if given["token"] is False:  # Unlike None, it forbids sending the stored token.
        download["token"] = False
    subfolder, file = rest.pop("subfolder", None), rest.pop("gguf_file", None)
    revision = options.pop("revision", None)
    try:
        if isinstance(source, str | os.PathLike):
            rest.setdefault("name_or_path", os.fspath(source))
            inside = "/".join(os.fspath(part) for part in (subfolder, file) if part)
            local = Path(source).expanduser()
            if local.is_file():
                source = local
            elif local.exists() or not isinstance(source, str) or _is_path(source):
                source = local / inside
            elif download:
                source = _download(f"{source}/{inside}".rstrip("/"), revision, download)
            else:
                source, options["revision"] = f"{source}/{inside}".rstrip("/"), revision
        return tokkit.load(source, **options), rest
    except TokkitError as error:
        raise LoadError(str(error)) from error


def _is_path(source: str) -> bool:
    return source.startswith((".", "~")) or Path(source).is_absolute()


def _download(hub_id: str, revision: str | None, options: dict[str, Any]) -> Path:
    """Fetch a folder's tokenizer files or one whole file, with options that `tokkit.load` lacks."""
    from huggingface_hub import list_repo_files, snapshot_download

    parts = hub_id.split("/")
    repository, inside = "/".join(parts[:2]), "/".join(parts[2:])
    prefix = f"{inside}/" if inside else ""
    formats = [each for plugin in tokkit.list_plugins() for each in plugin.formats]
    declared = [(*each.filenames, *each.companions, *each.optional_companions) for each in formats]
    names = [*_TOKENIZER_FILES, *chain.from_iterable(declared)]
    wanted = [inside or "tokenizer.json", *(prefix + name for name in names)]
    fetch = partial(snapshot_download, repository, revision=revision, **options)
    try:
        if options.get("local_files_only"):
            # Whatever the cache has will do, though an earlier download took fewer files.
            return Path(fetch(allow_patterns=[]), inside)
        deeper = [f"{prefix}*/*.json", f"{prefix}*/*.txt"]
        found = Path(fetch(allow_patterns=wanted, ignore_patterns=deeper), inside)
        if found.is_file() or _has_tokenizer(found):
            return found
        paths = list_repo_files(repository, revision=revision, token=options.get("token"))
        # A repository's GGUFs are one model in several sizes, and each has the tokenizer.
        for path in sorted(paths):
            if re.fullmatch(re.escape(prefix) + _MODEL_FILE, path, re.IGNORECASE):
                fetch(allow_patterns=[glob.escape(path)])
                break
        return found
    except (OSError, ValueError) as error:
        raise TokkitError(
            f"{hub_id} is no local path, and could not be had from the Hub or its cache "
            f"({error!s:.300}). Check the name, your access and {', '.join(options)}."
        ) from error


def _has_tokenizer(folder: Path) -> bool:
    try:
        tokkit.read_source(folder)
    except TokkitError:
        return False
    return True
