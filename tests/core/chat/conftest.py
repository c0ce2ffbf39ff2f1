from datetime import datetime
from types import SimpleNamespace

import pytest


@pytest.fixture
def stopped_clock(monkeypatch):
    """Templates that write the date or the time get the same from tokkit and from transformers."""
    clock = SimpleNamespace(now=lambda: datetime(2031, 7, 9, 13, 45, 59))
    for module in ("tokkit.chat.templates.sandbox", "transformers.utils.chat_template_utils"):
        monkeypatch.setattr(f"{module}.datetime", clock)
