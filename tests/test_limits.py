"""Requests that exceed memory raise before allocating, and Ctrl-C interrupts any fit."""

import _thread
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import bayescount as bc
from bayescount.density.likelihood import Likelihood

QUINE = bc.datasets.load("quine")


@pytest.fixture(autouse=True)
def _mock_2_gb_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2e9))


@pytest.mark.parametrize("level_count", [4_000, 50_000])
def test_identifier_as_factor_raises_data_error(level_count):
    data = pd.DataFrame({"y": 1, "patient": np.arange(50_000) % level_count})
    with pytest.raises(bc.DataError, match=r"'C\(patient\)'.*identifier.*\(1 \| g\)"):
        bc.Model("y ~ C(patient)", data, "poisson")


def test_draws_or_simulations_exceeding_memory_raise_data_error():
    model = bc.Model("Days ~ Eth", QUINE, "poisson")
    with pytest.raises(bc.DataError, match="GB of memory.*fewer draws"):
        model.fit(draws=10**9)
    with pytest.raises(bc.DataError, match="GB of memory.*fewer"):
        model.fit("mle").simulate(10**9)


def test_large_frequencies_fit_but_raise_on_expansion():
    fit = bc.Model("Days ~ 1", QUINE.assign(n=10**9), "poisson", frequency="n").fit("mle")
    assert np.exp(fit.coef().item()) == pytest.approx(QUINE["Days"].mean())
    with pytest.raises(bc.DataError, match="GB of memory"):
        bc.checks.run(fit)


@pytest.fixture
def _enable_sigint():
    """Install the default SIGINT handler, since a background process ignores the signal."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("_enable_sigint")
@pytest.mark.parametrize("sampler", ["independence", "hmc", "nuts"])
def test_keyboard_interrupt_stops_sampling(sampler, monkeypatch):
    """The fit raises KeyboardInterrupt, and no thread evaluates the likelihood afterwards."""
    calls, method_name = (
        [],
        "compute_values" if sampler == "independence" else "compute_derivatives",
    )
    original_method = getattr(Likelihood, method_name)

    def interrupt_on_call_200(*arguments, **keywords):
        calls.append(None)
        if len(calls) == 200:
            _thread.interrupt_main()
        return original_method(*arguments, **keywords)

    monkeypatch.setattr(Likelihood, method_name, interrupt_on_call_200)
    with pytest.raises(KeyboardInterrupt):
        bc.Model("Days ~ .", QUINE, "negbinomial").fit(sampler=sampler, draws=10**6)
    final_call_count = len(calls)
    threading.Event().wait(0.3)
    assert len(calls) == final_call_count
