"""llama-cpp-python's completion loop, run on tokkit's prompt ids and stop ids."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from llama_cpp import Llama, llama_vocab_is_eog


def complete(
    llama: Llama, ids: list[int], text: str | None, stop_ids: Collection[int], **options: Any
) -> Iterator[Any]:
    """The response, or its chunks, for a prompt's ids and the text that they came from, if any."""
    run = _Run(llama, stop_ids)
    prompt = ids if text is None else _EncodedText(ids, text)
    results = Llama._create_completion(cast(Llama, run), prompt, **options)
    if not options.get("stream"):
        return results
    stop = options.get("stop") or []
    stops = [stop] if isinstance(stop, str) else stop
    return _whole_characters(results, run, stops, opens_text=text == "")


class _EncodedText(list[int]):
    """A prompt that is ids to the model and text to the caller.

    The loop adds no BOS or EOS to a list. It takes `len(prompt)` for the offsets of logprobs and
    `prompt + completion` for `echo`, and those are the text's.
    """

    def __init__(self, ids: list[int], text: str) -> None:
        super().__init__(ids)
        self._text = text

    def __len__(self) -> int:
        return len(self._text)

    def __add__(self, completion: Any) -> Any:
        return self._text + completion


class _Run:
    """Stands in for the model during one completion, to see each token before the loop does."""

    def __init__(self, llama: Llama, stop_ids: Collection[int]) -> None:
        self._llama = llama
        self._stop_ids = stop_ids
        self.unread: list[int] = []
        """The ids of the completion, for a reader to take away."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._llama, name)

    def generate(self, tokens: Sequence[int], **options: Any) -> Iterator[int]:
        for id_ in self._llama.generate(tokens, **options):
            if self._is_native_stop(id_):
                yield id_
            elif id_ in self._stop_ids:
                # The loop ends only at an id that llama.cpp knows, so it is given one of those.
                yield self._llama.token_eos()
            else:
                self.unread.append(id_)
                yield id_

    def _is_native_stop(self, id_: int) -> bool:
        return bool(llama_vocab_is_eog(self._llama._model.vocab, id_))


def _whole_characters(
    chunks: Iterator[Any], run: _Run, stops: Sequence[str], *, opens_text: bool
) -> Iterator[Any]:
    """The chunks, with every character that is spread over several tokens.

    With logprobs, and for the text that it held back to the end, the loop decodes token by token
    and so drops those characters.
    """
    utf8 = codecs.getincrementaldecoder("utf-8")("ignore")
    owed = ""
    for chunk in chunks:
        # One at a time, so that no id counts as the start of a text.
        owed += utf8.decode(b"".join(run.detokenize([id_]) for id_ in run.unread))
        run.unread.clear()
        if opens_text and owed:
            # After an empty prompt the loop drops the prefix space, except when it streams.
            owed, opens_text = owed.removeprefix(" "), False
        (choice,) = chunk["choices"]
        if choice["finish_reason"] is None:
            # The loop holds back what may become a stop string: go no further than it has.
            start = owed.find(choice["text"])
            released = 0 if start < 0 else start + len(choice["text"])
            end = released if stops else len(owed)
            choice["text"], owed = owed[:end], owed[end:]
        elif rest := owed[: min((owed.find(s) for s in stops if s in owed), default=None)]:
            yield chunk | {"choices": [choice | {"text": rest, "finish_reason": None}]}
        yield chunk
