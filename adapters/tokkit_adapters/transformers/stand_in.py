"""Lets a tokenizer stand for the model's own class, which libraries test for by type and name."""

import copy
from typing import Any

from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

from tokkit_adapters.transformers import classes


class StandIn(PreTrainedTokenizerFast, PreTrainedTokenizer):  # type: ignore[misc, override]
    """For BERT, `isinstance(tokenizer, BertTokenizer)` holds, and that class's methods are there.

    `type(tokenizer)` stays ours. `isinstance` also asks `__class__`, which is a subclass of both.
    """

    _stock: Any
    """The model's class, or None."""

    @property
    def __class__(self) -> Any:
        ours: Any = type(self)
        return classes.combined(ours, vars(self).get("_stock"))

    @__class__.setter
    def __class__(self, cls: type) -> None:
        vars(object)["__class__"].__set__(self, cls)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)  # type: ignore[no-untyped-call]
        except AttributeError:
            for cls in self.__class__.__mro__:
                if name in vars(cls):
                    member = vars(cls)[name]
                    return member.__get__(self) if hasattr(member, "__get__") else member
            raise

    def __repr__(self) -> str:
        return type(self).__name__ + super().__repr__().removeprefix(self.__class__.__name__)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # `pickle` refuses its usual way where `__class__` is not the type. A shallow copy, too,
        # gets its own `Editable`, so that tokens added to it stay out of the original.
        state = vars(self) | {"_editable": copy.copy(self._editable)}
        return object.__new__, (classes.uncombined(type(self)),), state
