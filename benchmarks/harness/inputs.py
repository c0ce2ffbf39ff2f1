"""What the workers read: texts and expected ids, cut from the corpora once and pickled."""

import hashlib
import json
import pickle
from functools import cache, cached_property
from pathlib import Path

from harness import vocabularies
from harness.rows import CORPORA, SIZES
from support import assets
from support.hf_reference import Reference

CHECKED_DOCUMENTS = 25
PROMPT_LENGTH = 200
PROMPTS = 20_000
DECODED_BYTES = 4_000_000
SHORT_BULK_BYTES = 2_000_000
_SIZE_COUNTS = dict(zip(SIZES, (400, 60, 8, 2, 1), strict=True))
_SMALL_COUNTS = dict(zip(SIZES, (200, 60, 20, 6), strict=False))


def prefix(texts, most_bytes):
    """The first texts, as many as fit, and at least one."""
    for count, text in enumerate(texts):
        most_bytes -= len(text.encode())
        if most_bytes < 0:
            return texts[: max(count, 1)]
    return texts


def ladder(data, counts):
    """For each size, that many texts of that many bytes, none overlapping, while `data` lasts."""
    texts, start = {}, 0
    for size, count in counts.items():
        end = start + size * count
        if end <= len(data):
            starts = range(start, end, size)
            texts[size] = [data[at : at + size].decode("utf-8", "ignore") for at in starts]
            start = end
    return texts


class Inputs:
    """Each method gives the path of a pickle, which is made when it is first asked for."""

    def __init__(self, folder, megabytes):
        paths = {name: folder / f"{name}.jsonl" for name in CORPORA}
        self._paths = {name: path for name, path in paths.items() if path.is_file()}
        if "english" not in self._paths:
            raise SystemExit(f"{folder} has no english.jsonl, which most of the work needs.")
        self.corpora = list(self._paths)
        self._most_bytes = int(megabytes * 1e6)
        stamps = [(path.resolve(), path.stat().st_mtime_ns) for path in self._paths.values()]
        stamps += [Path(source).read_bytes() for source in (__file__, vocabularies.__file__)]
        self._key = hashlib.sha256(repr([stamps, megabytes]).encode()).hexdigest()[:12]
        self._split = cache(self._read)

    def megabytes(self):
        def count():
            return {name: len("".join(self._timed(name)).encode()) / 1e6 for name in self.corpora}

        return pickle.loads(self._pickled("megabytes", count).read_bytes())

    def bulk(self, corpus):
        return self._pickled(corpus, lambda: self._timed(corpus))

    def short_bulk(self):
        return self._pickled("short", lambda: prefix(self._timed("english"), SHORT_BULK_BYTES))

    def prompts(self):
        """From the corpus's end, since a pilot has just read its beginning."""
        return self._pickled("prompts", lambda: _prompts(self._timed("english")[::-1], PROMPTS))

    def sizes(self):
        return self._pickled("sizes", lambda: ladder(self._english, _SIZE_COUNTS))

    def small(self):
        return self._pickled("small", lambda: ladder(self._english, _SMALL_COUNTS))

    def document(self):
        return self._pickled(
            "document", lambda: [self._english[: max(SIZES)].decode("utf-8", "ignore")]
        )

    def ids(self, vocabulary):
        """English documents as the reference's ids, each with its size in bytes."""

        def encode():
            texts = prefix(self._timed("english"), DECODED_BYTES)
            sizes = (len(text.encode()) for text in texts)
            return list(zip(_encode(_reference(vocabulary), texts), sizes, strict=True))

        return self._pickled(f"{vocabulary}-ids", encode)

    def sample(self, vocabulary):
        """Texts that are never timed, with the reference's results."""

        def expect():
            reference = _reference(vocabulary)
            # The tools differ on purpose over whether `<s>` in a text is a token.
            markers = [token.content for token in reference.get_added_tokens_decoder().values()]
            texts = {
                name: [text for text in self._split(name)[1] if not any(m in text for m in markers)]
                for name in self.corpora
            }
            texts["call"] = _prompts(texts["english"], 100)
            ids = {name: (each, _encode(reference, each)) for name, each in texts.items()}
            framed = reference.encode("a")
            at = framed.special_tokens_mask.index(0)
            english = ids["english"][1]
            return {
                "ids": ids,
                "frame": (framed.ids[:at], framed.ids[at + 1 :]),
                "decoded": (english, reference.decode_batch(english, skip_special_tokens=False)),
            }

        return self._pickled(f"{vocabulary}-sample", expect)

    @cached_property
    def _english(self):
        return "".join(self._timed("english")).encode()

    def _timed(self, corpus):
        return self._split(corpus)[0]

    def _read(self, corpus):
        """A corpus's documents to time, and those set aside for the check."""
        path = self._paths[corpus]
        try:
            with path.open(encoding="utf-8-sig") as lines:
                texts = dict.fromkeys(json.loads(line)["text"] for line in lines if line.strip())
            texts = [text for text in texts if str.encode(text)]
        except (ValueError, KeyError, TypeError) as error:
            raise SystemExit(f'{path}: each line must be {{"text": "..."}}: {error!r}') from None
        if len(texts) < 2 * CHECKED_DOCUMENTS:
            raise SystemExit(f"{path} needs at least {2 * CHECKED_DOCUMENTS} distinct documents.")
        return prefix(texts[CHECKED_DOCUMENTS:], self._most_bytes), texts[:CHECKED_DOCUMENTS]

    def _pickled(self, name, make):
        return assets.cached(
            f"bench-{self._key}-{name}.pickle", lambda path: path.write_bytes(pickle.dumps(make()))
        )


def _prompts(texts, count):
    text = "".join(texts)
    starts = range(0, len(text) - PROMPT_LENGTH + 1, PROMPT_LENGTH)[:count]
    return [text[start : start + PROMPT_LENGTH] for start in starts]


@cache
def _reference(vocabulary):
    reference = Reference(vocabularies.file(vocabulary, "json")).tokenizer
    reference.encode_special_tokens = False
    return reference


def _encode(reference, texts):
    return [each.ids for each in reference.encode_batch_fast(texts, add_special_tokens=False)]
