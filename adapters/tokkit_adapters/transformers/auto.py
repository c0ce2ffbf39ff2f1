"""Makes `AutoTokenizer` return tokkit's class."""

from contextlib import ExitStack

from tokkit_adapters.transformers.tokenizer import TokkitTokenizer


def patch_auto_tokenizer() -> ExitStack:
    """From now on `AutoTokenizer.from_pretrained` gives a `TokkitTokenizer`, inside libraries too.

    To undo that, call `close()` on the result, or use it in a `with` statement.
    """
    from transformers import AutoTokenizer

    # `AutoTokenizer.register` is passed over for many model types, and so is a saved class name.
    name = "from_pretrained"
    undo = ExitStack()
    undo.callback(setattr, AutoTokenizer, name, vars(AutoTokenizer)[name])
    setattr(AutoTokenizer, name, TokkitTokenizer.from_pretrained)
    return undo
