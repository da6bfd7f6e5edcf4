"""Use a non-interactive backend, and close the figures after each test."""

import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _use_agg_backend(monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda *_, **__: pytest.fail("a plot called show"))
    yield
    pyplot.close("all")
