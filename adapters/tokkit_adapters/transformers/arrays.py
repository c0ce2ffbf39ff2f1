"""Lays out a whole batch with NumPy: the quick way, for all but offsets and overflow."""

import os
from collections.abc import Collection, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tokkit_adapters.transformers.inputs import Samples, Text
from tokkit_adapters.transformers.plan import Numbers, Plan

_OFF = frozenset({"", "0", "f", "false", "n", "no", "off"})


def lay_out(
    plan: Plan, samples: Samples, fields: Collection[str], *, tensors: bool
) -> tuple[dict[str, Any], Numbers]:
    """The fields that are asked for, and each row's length. All samples have as many texts.

    A field is a matrix if `tensors` is set and the rows are equally long, and else lists.
    """
    template = plan.templates[len(samples.sides)]
    encoded = [_encode(plan, texts) for texts in samples.sides]
    kept = lengths = [bounds[1:] - bounds[:-1] for _, bounds in encoded]
    if plan.truncation:
        kept = plan.truncation.kept(lengths, template)
    from_left = plan.truncation is not None and plan.truncation.left

    filled = widths = sum(kept, np.full(len(samples), len(template) - len(kept)))
    if padding := plan.padding:
        widths = np.maximum(filled, padding.width(int(filled.max())))
    ends = widths.cumsum()
    # The rows lie end to end, at first all padding. `at` is where each row's next slot goes.
    at = ends - (filled if padding and padding.left else widths)
    blanks = {
        "input_ids": padding.id if padding else 0,
        "token_type_ids": padding.type_id if padding else 0,
        "attention_mask": 0,
        "special_tokens_mask": 1,
    }
    flat = {
        name: np.full(ends[-1], blank, np.int64) for name, blank in blanks.items() if name in fields
    }
    for slot in template:
        ids: Any = slot.content
        size: Any = 1
        places = at
        if isinstance(slot.content, str):
            side = "AB".index(slot.content)
            (ids, bounds), size = encoded[side], kept[side]
            places = _ranges(at, size)
            if len(places) < len(ids):
                ids = ids[_ranges(bounds[1:] - size if from_left else bounds[:-1], size)]
        values = (slot.type_id, 1, int(isinstance(slot.content, int)))
        for (name, blank), value in zip(blanks.items(), (ids, *values), strict=True):
            if name in flat and (name == "input_ids" or value != blank):
                flat[name][places] = value
        at = at + size

    if (widths == widths[0]).all():
        matrices = {name: each.reshape(len(samples), widths[0]) for name, each in flat.items()}
        return {name: m if tensors else m.tolist() for name, m in matrices.items()}, widths
    rows = [slice(*row) for row in pairwise([0, *ends.tolist()])]
    lists = {name: each.tolist() for name, each in flat.items()}
    return {name: [each[row] for row in rows] for name, each in lists.items()}, widths


def _encode(plan: Plan, texts: Sequence[Text]) -> tuple[Any, Numbers]:
    """All the texts' ids end to end, and the bounds between texts."""
    split = not isinstance(texts[0], str)
    strings: Any = chain.from_iterable(texts) if split else texts
    serial = os.environ.get("TOKENIZERS_PARALLELISM", "on").lower() in _OFF
    batch = plan.tokenizer.encode_batch(
        strings,
        add_bos=False,
        add_eos=False,
        parse_special=plan.parse_special,
        threads=1 if serial else None,
    )
    return batch.ids, batch.offsets[np.cumsum([0, *map(len, texts)])] if split else batch.offsets


def _ranges(starts: Numbers, sizes: Numbers) -> Numbers:
    """`range(start, start + size)` for each start and size, end to end."""
    ends = sizes.cumsum()
    places: Numbers = (starts - ends + sizes).repeat(sizes) + np.arange(ends[-1])
    return places
