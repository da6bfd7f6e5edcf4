"""Predictions and simulations, against textbook values and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from tests import reference

STUDENT = pd.DataFrame({"fem": ["Men"], "kid5": [0], "ment": [6]})
QUINE = bc.datasets.load("quine")
FIRST_ROW = QUINE[:1]


@pytest.fixture(scope="module")
def posterior():
    return bc.Model("Days ~ Eth", QUINE, "negbinomial").fit(random_seed=1)


def test_biochemists_predictions_match_textbook():
    fit = reference.build_model("biochemists_zip_small").fit("mle")
    expected = {"zero": 0.190666, "mu": 2.231201, "mean": 1.805787, "link": np.log(2.231201)}
    for kind, value in expected.items():
        assert fit.predict(STUDENT, kind).estimate.item() == pytest.approx(value, abs=2e-5)
    pmf = fit.predict_pmf(STUDENT, values=range(3))
    np.testing.assert_allclose(pmf.iloc[0], [0.2775879, 0.1939403, 0.21636], atol=1e-5)
    hurdle = bc.Model(fit.formula, reference.load_dataset("biochemists"), "hurdle_negbinomial").fit(
        "mle"
    )
    assert hurdle.predict(STUDENT).estimate.item() == pytest.approx(1.662943, abs=2e-5)


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("crabs_poisson", {"width": 27.5, "color": "light"}, 4.292562),
        ("possums_poisson", {"Bark": 10}, 1.630231),
    ],
)
def test_means_match_textbook(name, row, expected):
    fit = reference.build_model(name).fit("mle")
    assert fit.predict(pd.DataFrame([row])).estimate.item() == pytest.approx(expected, abs=1e-5)


def test_simulated_zero_count_range_matches_textbook():
    y = reference.build_model("biochemists_negbinomial").fit("mle").simulate(4000, random_seed=1)
    assert (y.shape, y.dtype) == ((4000, 915), np.int64)
    np.testing.assert_allclose(
        np.quantile((y == 0).sum(axis=1), [0.025, 0.975]), [252, 303], atol=3
    )


def test_mode_interval_is_symmetric_on_link_scale():
    days = QUINE.Days[QUINE.Eth == "A"]
    actual = bc.Model("Days ~ Eth", QUINE, "poisson").fit("mle").predict(FIRST_ROW, ci_prob=0.8)
    link_deviations = stats.norm.ppf([0.5, 0.1, 0.9]) / np.sqrt(days.sum())
    np.testing.assert_allclose(actual.iloc[0], days.mean() * np.exp(link_deviations), rtol=1e-6)


def test_posterior_predictions_summarize_draws(posterior):
    draws = posterior.to_arviz()["posterior"]
    mu, theta = np.exp(draws["main"][..., 0].to_numpy().ravel()), draws["theta"].to_numpy().ravel()
    limits = np.quantile(mu, [0.5, 0.1, 0.9])
    np.testing.assert_allclose(posterior.predict(FIRST_ROW, ci_prob=0.8).iloc[0], limits, rtol=1e-6)
    pmf = stats.nbinom.pmf(np.arange(150)[:, None], theta, theta / (theta + mu)).mean(axis=1)
    np.testing.assert_allclose(posterior.predict_pmf(FIRST_ROW, range(150)).iloc[0], pmf, rtol=1e-8)
    quantiles = np.searchsorted(pmf.cumsum(), [0.5, 0.025, 0.975])
    actual = posterior.predict(FIRST_ROW, "observation").iloc[0]
    np.testing.assert_allclose(actual, quantiles, rtol=0.08, atol=1)
    simulated = posterior.simulate(4000, FIRST_ROW, random_seed=1)
    assert simulated.mean() == pytest.approx(mu.mean(), rel=0.06)


def test_prediction_uses_trials_of_newdata():
    fit = reference.build_model("cbpp_binomial_trials").fit("mle")
    newdata, p = pd.DataFrame({"period": 1, "size": [2, 10]}), special.expit(fit.coef().iloc[0])
    np.testing.assert_allclose(fit.predict(newdata).estimate, p * newdata["size"])
    np.testing.assert_allclose(fit.predict(newdata[["period"]], "mu").estimate, p)
    pmf = stats.binom.pmf(range(-1, 12), [[2], [10]], p)
    np.testing.assert_allclose(fit.predict_pmf(newdata, range(-1, 12)), pmf)
    assert fit.simulate(1000, newdata, random_seed=1)[:, 0].max() == 2


def test_seed_reproduces_simulation(posterior):
    first, same_seed, other_seed = (posterior.simulate(3, random_seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(kind="response"), "Unknown kind"),
        (lambda fit: fit.predict(kind="zero"), "no zero part"),
        (lambda fit: fit.predict(ci_prob=95), "between 0 and 1"),
        (lambda fit: fit.predict(QUINE[["Age"]]), "no column 'Eth' in the new data"),
        (lambda fit: fit.predict({"Eth": ["A"]}), "newdata must be"),
        (lambda fit: fit.predict_pmf(values=[0.5]), "whole numbers"),
        (lambda fit: fit.simulate(0), "at least 1"),
        (lambda fit: fit.simulate(1, pd.DataFrame({"Eth": ["A", None]})), "missing.*row 1"),
        (lambda fit: fit.coef("zero"), "Unknown part"),
        (lambda fit: fit.aic, "method='mle'"),
        (lambda fit: fit.deviance, "method='mle'"),
    ],
)
def test_invalid_request_raises(posterior, call, message):
    with pytest.raises(bc.BayescountError, match=message):
        call(posterior)
