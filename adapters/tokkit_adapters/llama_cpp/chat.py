"""llama-cpp-python's stock chat handler, fed with tokkit's prompt ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, cast

from llama_cpp import Llama
from llama_cpp.llama_chat_format import (
    ChatFormatterResponse,
    chat_formatter_to_chat_completion_handler,
)

from tokkit import Tokenizer, TokkitError

_OPTIONS = ("tools", "documents", "add_generation_prompt", "continue_final_message")
"""What `encode_chat` takes by name. Anything else in a request is a variable of the template."""


@dataclass(frozen=True)
class ChatHandler:
    """Answers chat requests with one template, in which users' text stays text."""

    tokenizer: Tokenizer
    template: str | None = None
    """A name or Jinja source. None leaves the choice to the tokenizer."""
    special_ids: Mapping[str, int] = field(default_factory=dict)
    """The template's `bos` and `eos`, where they are not the tokenizer's."""

    def __call__(self, *, llama: Llama, **request: Any) -> Any:
        # The stock handler tokenizes the rendered string, which no longer says what was a user's
        # text. So it gets an empty string, and a model whose `tokenize` gives the right ids.
        ids: list[int] = []
        name = self.tokenizer.id_to_token
        tokens = {f"{role}_token": name(id_) for role, id_ in self.special_ids.items()}
        eos_id = self.special_ids.get("eos", self.tokenizer.eos_id)

        def format_chat(*, messages: Any, **variables: Any) -> ChatFormatterResponse:
            options = {option: variables.pop(option) for option in _OPTIONS if option in variables}
            try:
                ids[:] = self.tokenizer.encode_chat(
                    messages, template=self.template, variables=tokens | variables, **options
                )
            except TokkitError as error:
                if self.template or "default" in self.tokenizer.spec.chat_templates:
                    raise
                raise TokkitError(f"{error} {self._other_templates()}") from error
            # As in the stock formatter, a model that spells its EOS out has ended its turn too.
            return ChatFormatterResponse(prompt="", stop=None if eos_id is None else name(eos_id))

        model = SimpleNamespace(
            tokenize=lambda *_, **__: ids,
            create_completion=llama.create_completion,
            verbose=llama.verbose,
        )
        handler = chat_formatter_to_chat_completion_handler(format_chat)
        return handler(llama=cast(Llama, model), **request)

    def _other_templates(self) -> str:
        """How to choose a template on a `Llama`, which has no `template` argument."""
        names = [f"chat_template.{name}" for name in sorted(self.tokenizer.spec.chat_templates)]
        formats = ", ".join(map(repr, [*names, "chatml"]))
        return f"On a Llama, set chat_format to one of {formats}, or to another of its formats."
