"""Decoding one id at a time, with stop ids and stop strings."""

import codecs
import operator
from collections.abc import Iterable
from os.path import commonprefix
from typing import Any

from tokkit.decoding import Detokenizer
from tokkit.errors import TokkitError


class Stream:
    """Text for ids as they arrive. `Tokenizer.stream` makes one for each generation."""

    def __init__(
        self,
        decoder: Detokenizer,
        prompt_ids: Iterable[int],
        stop: str | int | Iterable[str | int],
        skip_special: bool,
    ) -> None:
        stops = (
            list(stop)
            if isinstance(stop, Iterable) and not isinstance(stop, str | bytes)
            else [stop]
        )
        self._stop_ids = frozenset(_stop_id(one) for one in stops if not isinstance(one, str))
        self._stop_strings = [_StopString(one) for one in stops if isinstance(one, str)]
        self._source = decoder.incremental(skip_special)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._stopped = False
        self._flushed = False
        prompt_ids = list(prompt_ids)
        seen = b"".join(map(self._source.push, prompt_ids))
        self._utf8.decode(seen)
        # Some decoders give nothing before the end, and then give the prompt's text too.
        self._rest_of_prompt = decoder.data(prompt_ids, skip_special)[len(seen) :]

    @property
    def stopped(self) -> bool:
        """Whether a stop id or a stop string has ended the text."""
        return self._stopped

    def push(self, id: int, /) -> str:
        """The text that is certain now, which may be empty. After a stop it always is."""
        if self._stopped:
            return ""
        if self._flushed:
            raise TokkitError("This stream was flushed, which ended it. Start a new one.")
        if self._stop_ids and operator.index(id) in self._stop_ids:
            self._stopped = True
            return self._finish()
        text = self._utf8.decode(self._source.push(id))
        return self._release(text) if self._stop_strings else text

    def flush(self) -> str:
        """End the stream and give what was held back. An unfinished character is U+FFFD."""
        return "" if self._stopped or self._flushed else self._finish()

    def _finish(self) -> str:
        self._flushed = True
        data = self._source.flush()
        old = len(commonprefix([data, self._rest_of_prompt]))  # noqa: RUF071
        self._utf8.decode(data[:old])
        return self._release(self._utf8.decode(data[old:], final=True)) + self._held

    def _release(self, new: str) -> str:
        """The text before a stop string, or before what may still become one."""
        text = self._held + new
        found = [
            len(self._held) + end - len(stop.text)
            for stop in self._stop_strings
            if (end := stop.feed(new))
        ]
        if found:
            self._stopped, self._held = True, ""
            return text[: min(found)]
        cut = len(text) - max((stop.matched for stop in self._stop_strings), default=0)
        self._held = text[cut:]
        return text[:cut]


class _StopString:
    """A Knuth-Morris-Pratt search, which looks at no character twice."""

    def __init__(self, text: str) -> None:
        if not text:
            raise TokkitError("An empty stop string would end the text at once. Leave it out.")
        self.text = text
        self.matched = 0
        self._borders = [0, 0]
        for character in text[1:]:
            self._borders.append(self._advance(self._borders[-1], character))

    def feed(self, new: str) -> int:
        """Where in the new text the stop string ends, or 0 if it does not."""
        if self.matched or self.text[0] in new:
            for end, character in enumerate(new, 1):
                self.matched = self._advance(self.matched, character)
                if self.matched == len(self.text):
                    return end
        return 0

    def _advance(self, matched: int, character: str) -> int:
        while matched and self.text[matched] != character:
            matched = self._borders[matched]
        return matched + (self.text[matched] == character)


def _stop_id(stop: Any) -> int:
    try:
        return operator.index(stop)
    except TypeError:
        raise TokkitError(
            f"stop takes strings and ids, not {type(stop).__name__}. "
            "To combine several kinds, unpack them: stop=[*tok.stop_ids, 'END']."
        ) from None
