"""A `Llama` in which tokkit also owns BOS and EOS, stopping and chat."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from llama_cpp import Llama
from llama_cpp.llama_tokenizer import BaseLlamaTokenizer

from tokkit import Source, Tokenizer, TokkitError
from tokkit.spec import BPE
from tokkit_adapters.llama_cpp import completion, model_file, prompts, vocabulary
from tokkit_adapters.llama_cpp.chat import ChatHandler
from tokkit_adapters.llama_cpp.model_file import Overrides
from tokkit_adapters.llama_cpp.tokenizer import TokenizerOrSource, TokkitLlamaTokenizer

_DEFAULT_FORMAT = "chat_template.default"


class TokkitLlama(Llama):
    """A `Llama` whose tokenizer decides its prompts, its chat template and where it stops.

    Args:
        model_path: The GGUF model.
        tokenizer: A `Tokenizer`, a `TokkitLlamaTokenizer` or a source for `tokkit.load`. By
            default, the tokenizer in the model's file.
        kv_overrides: As for `Llama`. Those of `tokenizer.*` also apply to the default tokenizer.
        llama_kwargs: As for `Llama`. A `chat_format` or a `chat_handler` replaces tokkit's chat.

    Raises:
        TokkitError: If the tokenizer cannot be loaded, or its ids are not the model's.
    """

    tokenizer_: TokkitLlamaTokenizer

    def __init__(
        self,
        model_path: str | os.PathLike[str],
        tokenizer: TokenizerOrSource | TokkitLlamaTokenizer | None = None,
        *,
        kv_overrides: Overrides | None = None,
        **llama_kwargs: Any,
    ) -> None:
        self._stack = ExitStack()  # `__del__` closes it, even if this method raises.
        path = os.fspath(model_path)
        if not Path(path).exists():
            # The server recognizes this error by its message.
            raise ValueError(f"Model path does not exist: {path}")

        overrides = dict(kv_overrides or {})
        file = None
        if tokenizer is None:
            adapter = TokkitLlamaTokenizer(model_file.own_tokenizer(path, overrides))
        else:
            if not isinstance(tokenizer, BaseLlamaTokenizer):
                tokenizer = TokkitLlamaTokenizer(tokenizer)
            if not isinstance(tokenizer, TokkitLlamaTokenizer):
                raise TokkitError(
                    f"TokkitLlama cannot use a {type(tokenizer).__name__}. Pass the file, folder "
                    "or Hub id that it was made from, or a tokkit.Tokenizer."
                )
            adapter, file = tokenizer, model_file.read(path)
            vocabulary.check(adapter.tokkit_tokenizer, file, path)
            overrides = model_file.role_overrides(adapter.tokkit_tokenizer) | overrides
        self._given_tokenizer = None if tokenizer is None else adapter.tokkit_tokenizer

        if llama_kwargs.get("chat_format") is None and llama_kwargs.get("chat_handler") is None:
            llama_kwargs["chat_format"] = _DEFAULT_FORMAT
        self._load(path, overrides, tokenizer=adapter, **llama_kwargs)
        self.kv_overrides = kv_overrides
        used = adapter.tokkit_tokenizer
        self._stop_ids = set(used.stop_ids)
        self._set_up_chat(used, file)
        if self.verbose and file and len(file.pieces) != used.vocab_size:
            print(f"{vocabulary.sizes(used, file)} The rest is padding.", file=sys.stderr)

    def _load(self, path: str, overrides: Overrides, **options: Any) -> None:
        self._loading = True
        try:
            super().__init__(path, kv_overrides=overrides or None, **options)
        except ValueError as error:
            # The error does not say why llama.cpp refused the file. If the cause is an unknown
            # pre-tokenizer, no weights have been read yet, so a second attempt is cheap.
            refused = str(error).startswith("Failed to load model")
            used = options["tokenizer"].tokkit_tokenizer
            may_be_pre = refused and isinstance(used.spec.model, BPE)
            pre = model_file.substitute_pre(used) if may_be_pre else None
            if pre is None or model_file.PRE in overrides:
                raise
            super().__init__(path, kv_overrides={model_file.PRE: pre, **overrides}, **options)
        self._loading = False

    def _set_up_chat(self, tokenizer: Tokenizer, file: Source | None) -> None:
        handlers = {name: ChatHandler(tokenizer, name) for name in tokenizer.spec.chat_templates}
        handlers["default"] = ChatHandler(tokenizer)
        if file and not tokenizer.spec.chat_templates:
            # The tokenizer has no templates, so use the GGUF's, with the GGUF's BOS and EOS.
            ids = model_file.control_ids(file.metadata, tokenizer)
            for name, source in model_file.templates(file.metadata).items():
                handlers[name] = ChatHandler(tokenizer, source, ids)
                self._stop_ids.update([ids["eos"]] if "eos" in ids else [])
        self._chat_handlers = {f"chat_template.{name}": one for name, one in handlers.items()}

    @property
    def metadata(self) -> dict[str, str]:
        """The file's keys, as `Llama` has them."""
        if not self._loading:
            return self._metadata
        # `Llama.__init__` compiles every template that it finds here, and fails on a broken one.
        hidden = model_file.TEMPLATE
        return {key: text for key, text in self._metadata.items() if not key.startswith(hidden)}

    @metadata.setter
    def metadata(self, value: dict[str, str]) -> None:
        self._metadata = value

    def tokenizer(self) -> TokkitLlamaTokenizer:  # type: ignore[override]
        """The tokenizer in use."""
        return self.tokenizer_

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {**state, "tokenizer": self._given_tokenizer}

    def _create_completion(  # type: ignore[override]
        self, prompt: str | list[int], suffix: str | None = None, **options: Any
    ) -> Iterator[Any]:
        tokenizer = self.tokenizer_.tokkit_tokenizer
        ids = prompts.encode(self, tokenizer, prompt, suffix)
        prompts.check(ids, self.n_vocab())
        text = prompt if isinstance(prompt, str) else None
        return completion.complete(self, ids, text, self._stop_ids, **options)
