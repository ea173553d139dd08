from contextlib import ExitStack

import pytest

from tests.sites.memory import MemoryLink


@pytest.fixture
def connect(monkeypatch):
    """Starts the sites of some `Hospitals`, and gives their link."""
    with ExitStack() as stack:
        yield lambda hospitals, **how: stack.enter_context(
            MemoryLink(hospitals, monkeypatch, **how)
        )
