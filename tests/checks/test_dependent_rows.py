"""Cross-validation of series and areas, against refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

import bayescount as bc
from bayescount.model.fitting import fit_posterior
from bayescount.results.integrated_loo import OwnEffects
from bayescount.results.pointwise import compute_log_likelihoods


def simulate_series(row_count=30):
    rng = np.random.default_rng(4)
    effects = signal.lfilter([0.5], [1, -0.6], rng.normal(size=row_count))
    return pd.DataFrame({"t": np.arange(row_count), "y": rng.poisson(np.exp(3.5 + effects))})


def build_chain(*lengths):
    starts = np.setdiff1d(np.arange(sum(lengths)), np.cumsum(lengths) - 1)
    return {"t": pd.DataFrame({"a": starts, "b": starts + 1})}


def score_by_refit(model, is_omitted, indices):
    specification = model._specification
    training = specification.reweight_rows(1 * ~is_omitted)
    points = fit_posterior(training, "auto", 4000, 4, np.random.default_rng(1))._estimate.points
    values = compute_log_likelihoods(specification, indices, points)
    return special.logsumexp(values, axis=0, b=1 / len(points))


def test_integral_matches_a_grid_under_the_conditional_of_an_ar1_process():
    data = simulate_series()
    draws = bc.Model("y ~ ar1(t)", data, "poisson").fit(random_seed=1)._estimate
    actual = OwnEffects(draws).integrate_rows(draws.model.rows)[:50, 7]
    intercept, log_sd, atanh_rho, *effects = draws.points[:50].T
    rho, grid = np.tanh(atanh_rho), np.linspace(-3, 3, 6001)[:, None]
    mean = rho * (effects[6] + effects[8]) / (1 + rho**2)
    sd = np.exp(log_sd) * np.sqrt((1 - rho**2) / (1 + rho**2))
    integrand = stats.poisson.pmf(data["y"][7], np.exp(intercept + grid))
    expected = np.log((integrand * stats.norm.pdf(grid, mean, sd)).sum(axis=0) * 0.001)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:LOO is unreliable.* 1 of 30")
@pytest.mark.parametrize("term", ["rw(t)", pytest.param("bym2(t)", marks=pytest.mark.slow)])
def test_loo_of_rows_with_their_own_effects_matches_refits(term):
    options = {"graphs": build_chain(30)} if "bym2" in term else {}
    model = bc.Model(f"y ~ {term}", simulate_series(), "poisson", **options)
    result = bc.checks.loo(model.fit(random_seed=1), refit=False)
    for row in (0, 11):
        expected = score_by_refit(model, np.arange(30) == row, np.array([row]))
        assert result.elpd_i[row].item() == pytest.approx(expected[0], abs=0.07)


def test_level_that_its_constraint_ties_to_another_row_is_not_integrated():
    model = bc.Model("y ~ icar(t)", simulate_series(), "poisson", graphs=build_chain(28, 2))
    assert not OwnEffects(model.fit(random_seed=1)._estimate).has_effects[-2:].any()


@pytest.mark.parametrize("future", [False, True])
def test_time_blocks_match_a_fit_of_the_other_rows(future):
    data = simulate_series().sample(frac=1, random_state=1)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["t"], "D")
    priors = {"Intercept": bc.Prior("Normal", mu=3, sigma=2)}
    fit = bc.Model("y ~ ar1(t)", data, "poisson", priors=priors).fit(random_seed=1)
    result = bc.checks.kfold(fit, 3 - future, time="day", future=future)
    scored = data[data["t"] >= 10 * future]
    assert result.folds.tolist() == (scored["t"] // 10 - future).tolist()
    assert result.n_data_points == len(scored)

    is_middle = data["t"].between(10, 19)
    training = data[data["t"] < 10] if future else data[~is_middle]
    refit = bc.Model("y ~ ar1(t)", training, "poisson", priors=priors).fit(random_seed=2)
    pmf = refit.predict_pmf(data[is_middle], values=range(data["y"].max() + 1)).to_numpy()
    expected = np.log(pmf[np.arange(10), data["y"][is_middle]]).sum()
    actual = result.elpd_i.to_numpy()[scored["t"].between(10, 19)].sum()
    assert actual == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"future": True}, "needs time="),
        ({"time": "t", "by": "t"}, "not both"),
        ({"time": "label"}, "numbers or dates"),
        ({"time": "t", "k": 30, "future": True}, "Use k=29 or fewer"),
    ],
)
def test_invalid_time_blocks_raise(options, message):
    data = simulate_series().assign(label="May")
    fit = bc.Model("y ~ 1", data, "negbinomial").fit(random_seed=1)
    with pytest.raises(bc.BayescountError, match=message):
        bc.checks.kfold(fit, **options)
