"""Every group effect is diagnosed, with thresholds adjusted for the number of effects."""

import numpy as np
import pytest
from scipy import signal

import bayescount as bc
from bayescount.samplers.diagnostics import diagnose_effects
from tests.terms.test_modes import simulate_random_slopes


def simulate_chains(effect_count, autocorrelation, seed=0):
    """Stationary AR(1) chains, whose ESS is 4000 (1 - rho) / (1 + rho)."""
    noise = np.random.default_rng(seed).normal(size=(4, 1500, effect_count))
    scale = np.sqrt(1 - autocorrelation**2)
    return signal.lfilter([scale], [1, -autocorrelation], noise, axis=1)[:, 500:]


def test_many_effects_with_adequate_ess_pass():
    effects = diagnose_effects(simulate_chains(2000, autocorrelation=0.6))  # ESS 1,000
    assert effects.diagnostics.find_failures().any()  # by chance, at the unadjusted thresholds
    assert not effects.find_failures().any()


@pytest.mark.parametrize("fault", ["slow", "shifted", "narrow", "constant"])
def test_one_faulty_effect_among_many_fails(fault):
    draws = simulate_chains(1000, autocorrelation=0.3)
    if fault == "slow":
        draws[..., 617] = simulate_chains(1, autocorrelation=0.97)[..., 0]
    elif fault == "shifted":
        draws[0, :, 617] += 0.8
    elif fault == "narrow":
        draws[0, :, 617] *= 0.3
    else:
        draws[..., 617] = np.arange(4)[:, None]
    effects = diagnose_effects(draws)
    assert effects.indices[effects.find_failures()].tolist() == [617]


def test_with_draws_warns_of_unconverged_effect():
    model = bc.Model("y ~ x + (1 | g)", simulate_random_slopes(group_count=8), "poisson")
    tree = model.fit(random_seed=1).to_arviz()
    tree["posterior"]["main_g_effect"].values[0, :, 3] += 1.0
    with pytest.warns(bc.ConvergenceWarning, match=r"\('main', 'g', '3', 'Intercept'\) has R-hat"):
        model.with_draws(tree)
