"""Default priors depend on neither an outlying value nor the baseline or the names of levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from bayescount.arrays.compressed import CompressedMatrix

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.poisson(1.5, 90),
        "x": RNG.lognormal(size=90),
        "f": RNG.choice(list("abcd"), 90, p=[0.1, 0.2, 0.3, 0.4]),
        "g": RNG.choice(list("uvw"), 90),
        "flag": RNG.random(90) < 0.3,
    }
)
DATA.loc[DATA["f"] == "a", "y"] = 0
DATA["incomplete"] = DATA["g"].mask((DATA["f"] == "b") & (DATA["g"] == "u"), "v")
DATA["site"] = DATA["f"] + np.resize(list("123"), 90)


def fit_map(formula, data, family="poisson"):
    return bc.Model(formula, data, family).fit("map")


def sample_prior(formula, data):
    tree = bc.Model(formula, data, "poisson").sample_prior(4000, random_seed=1).to_arviz()
    return tree["prior"]["main"].to_numpy()[0]


@pytest.mark.filterwarnings("ignore:Dropped the aliased")
@pytest.mark.parametrize(
    "terms",
    [
        "f",
        "f * x",
        "f / x",
        "f * g",
        "f:g",
        "0 + g + f",
        "f * flag * x",
        "f * poly(x, 2)",
        "f * incomplete",
        "f + site",
        "f / site",
        "f + g + x:(f + g)",
        "f * ns(x, 2)",
    ],
)
def test_map_does_not_depend_on_order_of_levels(terms):
    expected = fit_map(f"y ~ {terms}", DATA).predict()["estimate"]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        factors = {
            name: pd.Categorical(DATA[name], rng.permutation(sorted(set(DATA[name]))))
            for name in ("f", "g", "incomplete", "site")
        }
        actual = fit_map(f"y ~ {terms}", DATA.assign(**factors, flag=~DATA["flag"])).predict()
        np.testing.assert_allclose(actual["estimate"], expected, rtol=1e-4)


def test_every_difference_between_levels_has_the_documented_prior():
    effects = np.c_[np.zeros(4000), sample_prior("y ~ f", DATA)[:, 1:]]
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        assert (
            stats.kstest(effects[:, i] - effects[:, j], stats.norm(0, 4 * 2**0.5).cdf).pvalue > 1e-3
        )


def test_boolean_factor_and_two_numbers_have_the_same_prior():
    codings = [DATA["flag"], DATA["flag"].map({False: "n", True: "y"}), DATA["flag"] * 5 + 2]
    first, *others = (fit_map("y ~ flag * x * f", DATA.assign(flag=x)).predict() for x in codings)
    for other in others:
        np.testing.assert_allclose(other["estimate"], first["estimate"], rtol=1e-4)


@pytest.mark.parametrize("terms", ["x", "x * f", "f / x", "x + I(x^2)", "x:f", "0 + x"])
def test_prior_does_not_depend_on_size_of_outlier(terms):
    outlier = DATA["x"].idxmax()
    moderate, extreme = (
        sample_prior(f"y ~ {terms}", DATA.assign(x=DATA["x"].mask(DATA.index == outlier, x)))
        for x in (1e4, 1e9)
    )
    np.testing.assert_allclose(stats.iqr(moderate, axis=0), stats.iqr(extreme, axis=0), rtol=0.01)


def test_mostly_zero_predictor_is_scaled_by_its_typical_nonzero_value():
    data = DATA.assign(x=np.r_[np.zeros(85), 10, 20, 30, 40, 1e6])
    assert (
        stats.kstest(sample_prior("y ~ x", data)[:, 1], stats.t(4, 0, 2.5 / 30).cdf).pvalue > 1e-3
    )


def test_default_prior_does_not_shrink_skewed_predictor():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 2.5, 120)
    data = pd.DataFrame({"x": x, "y": rng.binomial(1, special.expit(0.5 * x - 1))})
    model = bc.Model("y ~ x", data, "binomial")
    mle = model.fit("mle").summary().loc[("main", "x")]
    assert model.fit("map").coef()["x"] == pytest.approx(mle["estimate"], abs=0.5 * mle["se"])


def test_wide_factor_stays_compressible_with_a_common_baseline():
    data = pd.DataFrame({"f": np.r_[np.zeros(500), np.arange(1000) % 100], "y": 1})
    model = bc.Model("y ~ C(f)", data, "poisson")._specification
    assert CompressedMatrix.from_dense(
        model.parameterization.priors["main"].matrix
    ).deviations.nnz < 2 * len(data)


@pytest.mark.parametrize("spline", ["ns(x, 3)", "bs(x, df=4)", "cr(x, 3)"])
@pytest.mark.parametrize("outlier", [4, 1e3, 1e5])
def test_outlier_does_not_flatten_a_spline(spline, outlier):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 600)
    data = pd.DataFrame({"x": np.r_[x, outlier], "y": np.r_[rng.poisson(np.exp(x**2 / 5)), 20]})
    grid = pd.DataFrame({"x": [0.5, 2, 3.5]})
    model = bc.Model(f"y ~ {spline}", data, "poisson")
    actual, expected = (model.fit(x).predict(grid)["estimate"] for x in ("map", "mle"))
    np.testing.assert_allclose(actual, expected, rtol=0.01)
