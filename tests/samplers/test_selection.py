"""Automatic selection keeps its best run, and stops retrying when its budget is spent."""

import numpy as np
import pytest

import bayescount as bc
from bayescount.samplers import selection
from bayescount.samplers.hmc import HamiltonianSampler
from bayescount.samplers.independence import IndependenceSampler
from bayescount.samplers.nuts import NutsSampler


@pytest.fixture
def model():
    return bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson")


@pytest.fixture
def runs(monkeypatch):
    """Make every run fail with divergences, fewest in HMC's first, and record each run."""
    records = []

    def inject_divergences(sampler_type, counts):
        draw_samples = sampler_type.draw_samples

        def draw_faulty_samples(sampler, attempt):
            records.append((sampler.name, attempt))
            chains = draw_samples(sampler, attempt)
            diverging = np.arange(chains.z[..., 0].size) < counts[attempt]
            return chains._replace(diverging=diverging.reshape(chains.z.shape[:2]))

        monkeypatch.setattr(sampler_type, "draw_samples", draw_faulty_samples)

    inject_divergences(IndependenceSampler, (90, 80))
    inject_divergences(HamiltonianSampler, (30, 70))
    inject_divergences(NutsSampler, (60, 60))
    return records


def test_best_run_is_kept_when_none_passes(model, runs):
    with pytest.warns(bc.ConvergenceWarning, match="diverged on 30 draws"):
        fit = model.fit(draws=200, random_seed=1)
    assert [name for name, _ in runs] == ["independence"] * 2 + ["hmc"] * 2 + ["nuts"]
    assert (fit.sampler, fit.sampler_reason) == (
        "hmc",
        "the best of 5 runs that failed their diagnostics",
    )


def test_budget_stops_retries_of_auto_but_not_of_named_sampler(model, runs, monkeypatch):
    monkeypatch.setattr(selection, "RETRY_BUDGET", 0.01)
    for sampler in ("auto", "hmc"):
        with pytest.warns(bc.ConvergenceWarning):
            model.fit(sampler=sampler, draws=200, random_seed=1)
    assert runs == [("independence", 0), ("independence", 1), ("hmc", 0), ("hmc", 0), ("hmc", 1)]
