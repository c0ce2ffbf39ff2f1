"""llama-cpp-python's completion loop, run on tokkit's prompt ids and stop ids."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from llama_cpp import Llama, llama_vocab_is_eog


def complete(
    llama: Llama, ids: list[int], text: str | None, stop_ids: Collection[int], **options: Any
) -> Iterator[Any]:
    """The response, or its chunks, for a prompt's ids and the text that they came from, if any."""
    model = _ModelProxy(llama, stop_ids)
    prompt = ids if text is None else _EncodedText(ids, text)
    results = Llama._create_completion(cast(Llama, model), prompt, **options)
    if not options.get("stream"):
        return results
    stop = options.get("stop") or []
    stops = [stop] if isinstance(stop, str) else stop
    return _whole_characters(results, model, stops, prompt_is_empty=text == "")


class _EncodedText(list[int]):
    """A list of ids whose `len` and `+` are those of the text that it encodes.

    The loop adds no BOS or EOS to a list, which is why it gets one. But it also uses `len(prompt)`
    for the offsets of logprobs, and `prompt + completion` for `echo`.
    """

    def __init__(self, ids: list[int], text: str) -> None:
        super().__init__(ids)
        self._text = text

    def __len__(self) -> int:
        return len(self._text)

    def __add__(self, completion: Any) -> Any:
        return self._text + completion


class _ModelProxy:
    """Stands in for the model during one completion, to see each token before the loop does."""

    def __init__(self, llama: Llama, stop_ids: Collection[int]) -> None:
        self._llama = llama
        self._stop_ids = stop_ids
        self.unread: list[int] = []
        """The generated ids that `_whole_characters` has not decoded yet."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._llama, name)

    def generate(self, tokens: Sequence[int], **options: Any) -> Iterator[int]:
        for id_ in self._llama.generate(tokens, **options):
            if llama_vocab_is_eog(self._llama._model.vocab, id_):
                yield id_
            elif id_ in self._stop_ids:
                # The loop ends only at an id that llama.cpp knows, so it is given one of those.
                yield self._llama.token_eos()
            else:
                self.unread.append(id_)
                yield id_


def _whole_characters(
    chunks: Iterator[Any], model: _ModelProxy, stops: Sequence[str], *, prompt_is_empty: bool
) -> Iterator[Any]:
    """Restores to the chunks each character that is spread over several tokens.

    The loop drops such characters where it decodes token by token: with logprobs, and in text
    that it held back until the end.
    """
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
    unsent = ""
    for chunk in chunks:
        # Decode one id at a time, so that a leading BOS does not remove a space.
        unsent += utf8.decode(b"".join(model.detokenize([id_]) for id_ in model.unread))
        model.unread.clear()
        if prompt_is_empty and unsent:
            # After an empty prompt the loop drops the prefix space, except when it streams.
            unsent, prompt_is_empty = unsent.removeprefix(" "), False
        (choice,) = chunk["choices"]
        if choice["finish_reason"] is None:
            # The loop holds back what may become a stop string: go no further than it has.
            start = unsent.find(choice["text"])
            released = 0 if start < 0 else start + len(choice["text"])
            end = released if stops else len(unsent)
            choice["text"], unsent = unsent[:end], unsent[end:]
        elif rest := unsent[: min((unsent.find(s) for s in stops if s in unsent), default=None)]:
            yield chunk | {"choices": [choice | {"text": rest, "finish_reason": None}]}
        yield chunk
