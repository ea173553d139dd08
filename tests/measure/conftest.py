import os

import numpy as np
import pytest


@pytest.fixture
def random(monkeypatch):
    """A seeded source of data, which seeds the noise too."""
    monkeypatch.setattr(os, "urandom", np.random.default_rng(1).bytes)
    return np.random.default_rng(0)
