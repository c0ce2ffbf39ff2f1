from functools import cache

import pytest
from llama_cpp import Llama

from support import models
from tokkit_adapters.llama_cpp import TokkitLlama


def _tiny_models(kind):
    return cache(lambda name: models.open_llama(kind, models.tiny_gguf(name), logits_all=True))


@pytest.fixture(scope="session")
def native():
    """Gives the `Llama` of a tiny model, by its vocabulary's name."""
    return _tiny_models(Llama)


@pytest.fixture(scope="session")
def ours():
    """Gives the `TokkitLlama` of the same."""
    return _tiny_models(TokkitLlama)
