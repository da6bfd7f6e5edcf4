"""Residuals, the tail probabilities of quantile residuals, and influence measures."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayescount as bc
from bayescount.arrays import numeric
from bayescount.families import FAMILIES, Predictors
from bayescount.results.tails import compute_log_tails
from tests.classical.cases import DISTRIBUTIONS, fit_mle, fit_r_dataset, simulate_data

R_POISSON_ROWS = [
    [-2.229687, -2.242642, -1.461186],
    [-2.384536, -2.433484, -1.555637],
    [0.08274036, 0.07683662, 0.06557114],
]
R_RESULTS = {  # rows 1, 13 and 50: Pearson and deviance residuals, hatvalues, cooks.distance
    "poisson": [*R_POISSON_ROWS, [0.1222252, 0.1133629, 0.04008402]],
    "quasipoisson": [*R_POISSON_ROWS, [0.02868111, 0.0266015, 0.009406034]],
    "negbinomial": [
        [-0.9575513, -1.137877, -0.8653069],
        [-1.077503, -1.316719, -0.9630709],
        [0.07610143, 0.07492075, 0.07173757],
        [0.02043659, 0.02833837, 0.01558423],
    ],
    "binomial": [
        [-1.491028, 0.6868087, 3.551655],
        [-2.080183, 0.8791159, 2.865381],
        [0.1024058, 0.01902439, 0.07565347],
        [0.04036805, 0.001332195, 0.1595595],
    ],
}


@pytest.mark.parametrize("family", R_RESULTS)
def test_glms_match_r(family):
    fit = fit_r_dataset(family)
    table = pd.concat(
        [fit.residuals("pearson"), fit.residuals("deviance"), fit.influence()], axis=1
    )
    np.testing.assert_allclose(table.iloc[[0, 12, 49]].T, R_RESULTS[family], rtol=2e-5)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("zero_inflated_poisson", [-1.108008, -0.2877333, 7.640077]),
        ("hurdle_poisson", [-1.071699, -0.2992392, 7.50521]),
    ],
)
def test_two_part_models_match_pscl(family, expected):
    fit = fit_mle("art ~ kid5 + ment | ment", "biochemists", family)
    assert fit.residuals("pearson").iloc[[0, 499, 914]].tolist() == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_residuals_are_calibrated_under_true_family(family):
    data, options = simulate_data(family, size=2000)
    fit = fit_mle("y ~ x + g", data, family, **options)
    quantile = fit.residuals(random_seed=2)
    assert quantile.index.equals(data.index)
    assert quantile.equals(fit.residuals(random_seed=2))
    assert stats.kstest(quantile, "norm").pvalue > 0.01
    assert (fit.residuals("pearson") ** 2).mean() == pytest.approx(1, abs=0.2)
    response = data["y"] - fit.predict()["estimate"]
    assert fit.residuals("response").to_numpy() == pytest.approx(response.to_numpy())
    assert (fit.residuals("deviance") * response >= 0).all()
    assert fit.influence()["leverage"].sum() == pytest.approx(fit.nobs - fit.df_resid)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize(("main", "theta"), [(-3.0, 1.0), (1.0, 0.7), (5.0, 0.7), (6.0, 30.0)])
def test_tails_equal_direct_sums(name, main, theta):
    family = FAMILIES[name]
    trials = 3000.0 if family.has_trials else 1.0
    counts = np.arange(family.min_count, 3001.0 if family.has_trials else 40_000.0)
    y = np.array([family.min_count, 1, 2, 13, 40, 150, 300, 420, 1000, 2990, 3000.0])
    eta = Predictors(np.array([main]), np.array([0.3]), np.log([theta]), trials)
    eta = eta._replace(
        **{part: None for part in ("zero", "dispersion") if part not in family.parts}
    )
    log_pmf = family.logpmf(numeric, counts, eta)
    tails = compute_log_tails(family, y, eta._replace(main=np.full(len(y), main)))
    for actual, compare in ((tails.below, np.less), (tails.above, np.greater)):
        expected = [special.logsumexp([-np.inf, *log_pmf[compare(counts, value)]]) for value in y]
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("theta", [0.05, 1.0, 50.0, 1e5])
def test_tails_match_scipy_for_counts_in_millions(theta):
    distribution = stats.nbinom(theta, theta / (theta + 3e6))
    y = distribution.ppf([1e-9, 0.01, 0.3, 0.5, 0.6, 0.9, 0.999, 1 - 1e-9])
    eta = Predictors(np.full(len(y), np.log(3e6)), dispersion=np.log([theta]))
    tails = compute_log_tails(FAMILIES["negbinomial"], y, eta)
    np.testing.assert_allclose(np.exp(tails.below), distribution.cdf(y - 1), rtol=1e-5)
    np.testing.assert_allclose(np.exp(tails.above), distribution.sf(y), rtol=1e-5)


def test_extreme_outlier_has_finite_residual():
    fit = fit_mle("y ~ 1", pd.DataFrame({"y": [5] * 999 + [2000]}), "poisson")
    # In the far tail, the deviance residual approximates the normal quantile.
    assert fit.residuals(random_seed=1).iloc[-1] == pytest.approx(
        fit.residuals("deviance").iloc[-1], 1e-3
    )


def test_hurdle_deviance_is_relative_to_saturated_model():
    data = pd.DataFrame({"y": [0, 0, 1, 2, 3, 7]})
    fit = fit_mle("y ~ 1", data, "hurdle_poisson")

    def compute_saturated_loglik(y):
        def compute_loss(mu):
            return stats.poisson.logsf(0, mu) - stats.poisson.logpmf(y, mu)

        return -optimize.minimize_scalar(compute_loss, bounds=(1e-9, 20)).fun if y > 1 else 0.0

    fitted_log_pmf = np.log(fit.predict_pmf().iloc[0])
    expected = [2 * (compute_saturated_loglik(y) - fitted_log_pmf[y]) for y in data["y"]]
    assert (fit.residuals("deviance") ** 2).tolist() == pytest.approx(expected, abs=1e-7)


def test_cooks_distance_approximates_refit():
    data, _ = simulate_data("hurdle_negbinomial")
    fit = fit_mle("y ~ x", data, "hurdle_negbinomial")
    distances, mode = fit.influence()["cooks_distance"].sort_values(), fit._estimate
    for row in distances.index[[200, 350, 390]]:
        shift = (
            fit_mle("y ~ x", data.drop(row), "hurdle_negbinomial")._estimate.center - mode.center
        )
        exact = np.mean(np.linalg.solve(mode.optimum.root, shift) ** 2)
        assert distances[row] == pytest.approx(exact, rel=0.05)


def test_singleton_level_has_leverage_one():
    fit = fit_mle("y ~ g", pd.DataFrame({"g": list("aaab"), "y": [1, 2, 4, 3]}), "poisson")
    leverage, distance = fit.influence().iloc[-1]
    assert leverage == pytest.approx(1)
    assert np.isnan(distance)


def test_influence_of_weighted_row_equals_that_of_one_copy():
    data, _ = simulate_data("poisson", size=40)
    weighted = fit_mle("y ~ x", data, "poisson", frequency="n").influence()
    repeated = fit_mle("y ~ x", data.loc[data.index.repeat(data["n"])], "poisson").influence()
    np.testing.assert_allclose(weighted, repeated[~repeated.index.duplicated()], rtol=1e-6)


def test_narrow_prior_reduces_total_leverage():
    data, _ = simulate_data("poisson")
    priors = {"x": bc.Prior("Normal", mu=0, sigma=1e-5)}
    fit = bc.Model("y ~ x", data, "poisson", priors=priors).fit("map")
    assert fit.influence()["leverage"].sum() == pytest.approx(1, abs=1e-3)


def test_posterior_residuals_match_mle_and_influence_matches_loo():
    data, _ = simulate_data("negbinomial", size=300)
    model = bc.Model("y ~ x + g", data, "negbinomial")
    posterior, mode = model.fit(random_seed=1), model.fit("mle")
    for kind in ("quantile", "pearson", "deviance"):
        np.testing.assert_allclose(posterior.residuals(kind, 1), mode.residuals(kind, 1), atol=0.15)
    pareto_k = posterior.influence()["pareto_k"]
    assert pareto_k.index.equals(data.index)
    assert pareto_k.to_numpy() == pytest.approx(bc.checks.loo(posterior).pareto_k.to_numpy())


def test_invalid_residual_kind_raises_argument_error():
    with pytest.raises(bc.ArgumentError, match="kind='pearson'"):
        fit_r_dataset("quasipoisson").residuals()
    with pytest.raises(bc.ArgumentError, match="Did you mean 'pearson'"):
        fit_r_dataset("poisson").residuals("Pearsons")
