"""Predictions, simulations and checks for known groups, new groups and the population."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from tests.terms.test_modes import simulate_random_slopes

DATA = simulate_random_slopes(group_count=40)


@pytest.fixture(scope="module", params=["mle", "posterior"])
def fit(request):
    return bc.Model("y ~ x + (1 + x | g)", DATA, "poisson").fit(request.param, random_seed=1)


def compute_effect_variance(fit, x):
    intercept_sd, slope_sd, correlation = fit.coef("group")
    return intercept_sd**2 + 2 * correlation * intercept_sd * slope_sd * x + (slope_sd * x) ** 2


def test_known_group_prediction_includes_its_effects(fit):
    effects = fit.group_effects()["estimate"].xs("7", level="level").to_numpy()
    actual = fit.predict(pd.DataFrame({"x": [2.0], "g": [7]}), "link")["estimate"].item()
    assert actual == pytest.approx((fit.coef() + effects) @ [1, 2], abs=0.02)


def test_unseen_group_interval_includes_group_variance(fit):
    newdata = pd.DataFrame({"x": 2.0, "g": [7, 999, 1000]})
    with pytest.warns(bc.DataWarning, match="999 in row 1.*taken to be a new group"):
        known, first, second = fit.predict(newdata, "link").to_numpy()
    np.testing.assert_allclose(first, second)
    np.testing.assert_allclose(first, fit.predict(newdata[["x"]], "link", groups="new").iloc[0])
    assert (first[2] - first[1]) / 3.92 == pytest.approx(
        compute_effect_variance(fit, 2) ** 0.5, rel=0.1
    )
    assert known[2] - known[1] < 0.5 * (first[2] - first[1])


def test_population_mean_equals_lognormal_mean(fit):
    expected = np.exp(fit.coef() @ [1, 1] + compute_effect_variance(fit, 1) / 2)
    newdata = pd.DataFrame({"x": [1.0]})
    assert fit.predict(newdata, groups="average")["estimate"].item() == pytest.approx(
        expected, rel=0.02
    )
    pmf = fit.predict_pmf(newdata, range(600), groups="new").iloc[0]
    assert pmf @ pmf.index == pytest.approx(expected, rel=0.12)


def test_rows_of_one_new_group_share_its_effects(fit):
    newdata = pd.DataFrame({"x": 1.0, "g": [998, 998, 999]})
    y = np.log1p(fit.simulate(2000, newdata, random_seed=1, groups="new"))
    assert np.corrcoef(y.T)[0, 1] > 0.5
    assert abs(np.corrcoef(y.T)[0, 2]) < 0.12


def test_group_intervals_cover_true_effects():
    """One fit's intervals share the error of its intercept, so coverage needs many fits."""
    is_covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)  # replays the simulation's draws
        rng.normal(size=600), rng.integers(12, size=600)
        true_effects = rng.multivariate_normal([0, 0], [[0.64, 0.16], [0.16, 0.16]], 40).ravel()
        table = (
            bc.Model("y ~ x + (1 + x | g)", simulate_random_slopes(seed, 40), "poisson")
            .fit("mle")
            .group_effects()
        )
        is_covered.append((table["lower"] < true_effects) & (true_effects < table["upper"]))
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.03)


def test_posterior_group_effects_are_close_to_conditional_modes():
    model = bc.Model("y ~ x + (1 + x | g)", DATA, "poisson")
    mode, draws = (
        model.fit(method, random_seed=1).group_effects() for method in ("mle", "posterior")
    )
    assert (abs(draws["estimate"] - mode["estimate"]) < 0.35 * mode["se"]).all()
    np.testing.assert_allclose(draws["se"], mode["se"], rtol=0.2)


@pytest.mark.parametrize("groups", ["fitted", "new"])
def test_true_model_passes_checks(fit, groups):
    assert bc.checks.run(fit, groups=groups, random_seed=1)["passed"].all()


def test_omitted_group_term_fails_dispersion_check():
    fit = bc.Model("y ~ x", DATA, "poisson").fit("mle")
    assert bc.checks.dispersion(fit, random_seed=1).passed is False


def test_repr_describes_groups(fit):
    assert "40 of g" in repr(fit)
    assert "LKJ(2)" in repr(bc.Model(fit.formula, DATA, "poisson"))


def test_typical_group_has_zero_effects(fit):
    actual = fit.predict(pd.DataFrame({"x": [0.0]}), "link", groups="typical").iloc[0]
    np.testing.assert_allclose(actual, fit.summary().iloc[0][actual.index], rtol=1e-6)
