"""A row with frequency n is equivalent to n copies of that row."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc

FORMULA = "art ~ fem + scale(kid5)"


@pytest.fixture(scope="module", params=["poisson", "hurdle_negbinomial", "zero_inflated_poisson"])
def models(request):
    data = bc.datasets.load("biochemists")[["art", "fem", "kid5"]]
    weighted = data.value_counts().rename("n").reset_index()
    weighted.loc[len(weighted)] = [500, "Neither", 9, 0]  # a frequency of 0 excludes the row
    repeated = weighted.loc[weighted.index.repeat(weighted.n)]
    return (
        bc.Model(FORMULA, weighted, request.param, frequency="n"),
        bc.Model(FORMULA, repeated, request.param),
    )


@pytest.mark.parametrize("method", ["mle", "map"])
def test_modes_are_equal(models, method):
    weighted, repeated = (model.fit(method) for model in models)
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary(), rtol=1e-5)
    attributes = ["nobs", "df_resid"] + ["loglik", "aic", "bic"] * (method == "mle")
    attributes += ["deviance", "null_deviance"] * (method == "mle" and weighted.family == "poisson")
    for attribute in attributes:
        assert getattr(weighted, attribute) == pytest.approx(getattr(repeated, attribute)), (
            attribute
        )
    assert len(weighted.predict()) == repeated.predict().index.nunique()


def test_posteriors_checks_and_loo_are_equal(models):
    fits = [model.fit(random_seed=1) for model in models]
    weighted, repeated = (fit.summary() for fit in fits)
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_array_less(abs(weighted[column] - repeated[column]), 0.3 * weighted.se)
    first, second = (bc.checks.loo(fit) for fit in fits)
    assert first.n_data_points == 915
    assert (first.elpd, first.se) == pytest.approx((second.elpd, second.se), abs=0.5)
    first, second = (bc.checks.run(fit, random_seed=1) for fit in fits)
    assert list(first.passed) == list(second.passed)
    np.testing.assert_allclose(first.expected[:2], second.expected[:2], rtol=0.02)
    np.testing.assert_allclose(first.observed[:2], second.observed[:2], rtol=0.02)
