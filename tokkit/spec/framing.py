"""The BOS/EOS policy: which ids go around one text or two."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from tokkit.errors import TokkitError
from tokkit.spec import Slot, Spec


class Frame(NamedTuple):
    """The ids around one text."""

    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    once: bool = False
    """A text that brings its own first opening id gets no opening."""

    def opening_before(self, first_id: int | None) -> tuple[int, ...]:
        return () if self.once and self.opening[:1] == (first_id,) else self.opening

    def apply(self, ids: list[int]) -> list[int]:
        """Frame the ids, in place."""
        if self.opening:
            ids[:0] = self.opening_before(ids[0] if ids else None)
        ids += self.closing
        return ids


def frame(spec: Spec, add_bos: bool | None, add_eos: bool | None) -> Frame:
    """The frame that a call asks for. None leaves the choice to the Spec."""
    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    if spec.add_bos if add_bos is None else add_bos:
        opening = _ids(_leading(spec.template)) or _required(spec.bos_id, "bos")
    if spec.add_eos if add_eos is None else add_eos:
        closing = _ids(_trailing(spec.template)) or _required(spec.eos_id, "eos")
    return Frame(opening, closing, once=add_bos is None)


def frame_slots(spec: Spec, *, pair: bool = False) -> tuple[Slot, ...]:
    """The row that a Spec makes of one text or two by default: its ids, `"A"` and `"B"` in order.

    It is for a host that lays out rows itself, from ids that were encoded without BOS and EOS.
    """
    return tuple(slots(spec, None, None, None, pair=pair))


def slots(
    spec: Spec, add_bos: bool | None, add_eos: bool | None, first_id: int | None, *, pair: bool
) -> list[Slot]:
    """The template for one text or two, with its ends as the call wants them."""
    ends = frame(spec, add_bos, add_eos)
    opening = ends.opening_before(first_id)
    template = spec.pair_template if pair else spec.template
    if not template:
        first = [*_slots(opening, 0), Slot(content="A"), *_slots(ends.closing, 0)]
        second = [
            *_slots(ends.opening, 1),
            Slot(content="B", type_id=1),
            *_slots(ends.closing, 1),
        ]
        return first + second if pair else first
    head, tail = _leading(template), _trailing(template)
    middle = list(template[len(head) : len(template) - len(tail)])
    unframed = not (ends.opening or ends.closing)
    if unframed and (len(spec.template) != 1 or (add_bos, add_eos) == (False, False)):
        # The frame is turned off, and the separators are part of it.
        middle = [slot for slot in middle if isinstance(slot.content, str)]
    # A pair's end may differ from one text's. It stays until the call or the policy overrules that.
    by_policy = not spec.template
    if by_policy or add_bos is not None or bool(opening) != bool(_leading(spec.template)):
        head = head if head and opening else _slots(opening, middle[0].type_id)
    if by_policy or add_eos is not None or bool(ends.closing) != bool(_trailing(spec.template)):
        tail = tail if tail and ends.closing else _slots(ends.closing, middle[-1].type_id)
    return head + middle + tail


def _leading(template: Sequence[Slot]) -> list[Slot]:
    return list(takewhile(lambda slot: isinstance(slot.content, int), template))


def _trailing(template: Sequence[Slot]) -> list[Slot]:
    return _leading(template[::-1])[::-1]


def _ids(template: Sequence[Slot]) -> tuple[int, ...]:
    return tuple(int(slot.content) for slot in template)


def _slots(ids: Sequence[int], type_id: int) -> list[Slot]:
    return [Slot(content=id_, type_id=type_id) for id_ in ids]


def _required(id_: int | None, role: str) -> tuple[int]:
    if id_ is None:
        raise TokkitError(
            f"add_{role}=True, but this tokenizer has no {role.upper()} token. "
            f"Leave add_{role} out, or give its Spec a value for {role}_id."
        )
    return (int(id_),)
