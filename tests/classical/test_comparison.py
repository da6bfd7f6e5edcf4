"""Likelihood ratios between fits, pseudo-R² and Vuong's test."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from bayescount import classical
from tests.classical.cases import fit_mle, fit_r_dataset, simulate_data


def fit_articles(family, terms="ment", **options):
    return fit_mle(f"art ~ {terms}", "biochemists", family, **options)


def test_null_model_and_pseudo_r2_match_lmtest_and_pscl():
    fit = fit_r_dataset("poisson")
    test = classical.lr_test(fit)
    assert (test.statistic, test.df, test.estimate) == pytest.approx(
        (86.98032, 3, 0.1520539), rel=1e-6
    )
    expected = [0.1520539, 0.8002616, 0.8002817, 86.98032 / 297.372]
    assert classical.pseudo_r2(fit).tolist() == pytest.approx(expected, rel=1e-5)
    assert classical.pseudo_r2(fit_r_dataset("quasipoisson")).to_dict() == pytest.approx(
        {"deviance": expected[3]}, rel=1e-5
    )


@pytest.mark.parametrize(
    ("small", "large", "p_value_ratio"),
    [
        ("poisson", "negbinomial", 0.5),
        ("poisson", "negbinomial1", 0.5),
        ("poisson", "genpoisson", 0.5),
        ("binomial", "betabinomial", 0.5),
        ("truncated_poisson", "truncated_negbinomial", 0.5),
        ("poisson", "compoisson", 1.0),
        ("truncated_poisson", "truncated_compoisson", 1.0),
    ],
)
def test_only_a_boundary_halves_the_p_value(small, large, p_value_ratio):
    data, options = simulate_data(large, size=150)
    fits = [fit_mle("y ~ x + g", data, family, **options) for family in (small, large)]
    test = classical.lr_test(*fits)
    assert test.statistic == pytest.approx(2 * (fits[1].loglik - fits[0].loglik))
    assert test.p_value / stats.chi2.sf(test.statistic, 1) == pytest.approx(p_value_ratio)
    assert test.caveat is None


def test_boundary_with_extra_terms_uses_chi_squared_mixture():
    test = classical.lr_test(fit_articles("poisson"), fit_articles("negbinomial", "ment + phd"))
    assert test.p_value / stats.chi2.sf(test.statistic, [1, 2]).mean() == pytest.approx(1)


def test_zero_inflation_is_a_boundary():
    poisson = fit_articles("poisson")
    assert (
        classical.lr_test(poisson, fit_articles("zero_inflated_poisson", "ment | 1")).caveat is None
    )
    assert (
        "checks.zeros" in classical.lr_test(poisson, fit_articles("zero_inflated_poisson")).caveat
    )


def test_nesting_is_determined_by_column_space():
    assert (
        classical.lr_test(fit_articles("poisson"), fit_articles("poisson", "poly(ment, 2)")).df == 1
    )
    rate = fit_mle("incidents ~ type", "ships", "poisson", exposure="service")
    assert (
        classical.lr_test(rate, fit_mle("incidents ~ type + log(service)", "ships", "poisson")).df
        == 1
    )
    with pytest.raises(bc.ArgumentError, match="offset"):
        classical.lr_test(rate, fit_mle("incidents ~ type + year", "ships", "poisson"))


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        (("poisson", "phd"), ("poisson", "ment + fem"), "not nested"),
        (("poisson", "ment + fem"), ("poisson", "ment"), "smaller model first"),
        (("negbinomial",), ("poisson",), "smaller model first"),
        (("poisson",), ("hurdle_poisson",), "not a special case"),
        (("hurdle_poisson",), ("zero_inflated_negbinomial",), "not a special case"),
        (("quasipoisson",), ("negbinomial",), "not a special case"),
        (("poisson",), ("quasipoisson", "ment + fem"), "not a special case"),
        (("poisson",), ("poisson", "I(2 * ment)"), "same model"),
    ],
)
def test_non_nested_fits_raise_argument_error(small, large, message):
    with pytest.raises(bc.ArgumentError, match=message):
        classical.lr_test(fit_articles(*small), fit_articles(*large))


@pytest.mark.parametrize("test", [classical.lr_test, classical.vuong])
def test_different_rows_or_responses_raise_argument_error(test):
    data = bc.datasets.load("biochemists")
    small = fit_mle("art ~ 1", data[1:], "poisson")
    with pytest.raises(bc.ArgumentError, match="different rows"):
        test(small, fit_mle("art ~ ment", data[:-1], "poisson"))
    with pytest.raises(bc.ArgumentError, match="different responses"):
        test(small, fit_mle("kid5 ~ ment", data[1:], "poisson"))


def test_different_links_raise_argument_error():
    probit = fit_mle("low ~ age + lwt", "birthwt", "binomial", link="probit")
    with pytest.raises(bc.ArgumentError, match="link"):
        classical.lr_test(fit_mle("low ~ age", "birthwt", "binomial"), probit)


def test_vuong_sets_caveat_for_nested_models():
    assert (
        "lr_test"
        in classical.vuong(fit_articles("poisson"), fit_articles("negbinomial"))["caveat"].iloc[0]
    )
    assert "caveat" not in classical.vuong(
        fit_articles("poisson", "phd"), fit_articles("poisson", "fem")
    )
    with pytest.raises(bc.ArgumentError, match="same probability"):
        classical.vuong(fit_articles("poisson"), fit_articles("poisson"))


@pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
def test_type_one_error_rates_match_nominal_level():
    rng, simulation_count = np.random.default_rng(1), 600
    data = pd.DataFrame(rng.normal(size=(500, 2)), columns=["x", "noise"])
    p_values = []
    for _ in range(simulation_count):
        data["y"] = rng.poisson(np.exp(1 + 0.4 * data["x"]))
        null = fit_mle("y ~ x", data, "poisson")
        tests = [
            classical.lr_test(null, fit_mle("y ~ x + noise", data, "poisson")),
            classical.lr_test(null, fit_mle("y ~ x", data, "negbinomial")),
            classical.dispersion_test(null),
            classical.dispersion_test(null, "quadratic"),
        ]
        p_values.append([test.p_value for test in tests])
    for level in (0.05, 0.2):
        rejection_counts = (np.array(p_values) < level).sum(axis=0)
        assert (rejection_counts <= stats.binom.ppf(0.995, simulation_count, level)).all(), (
            rejection_counts
        )
        assert rejection_counts[0] >= stats.binom.ppf(0.005, simulation_count, level), (
            rejection_counts
        )
        # Fitted means absorb some variance, so dispersion tests are conservative in finite samples.
        assert (rejection_counts >= stats.binom.ppf(0.005, simulation_count, 0.7 * level)).all(), (
            rejection_counts
        )


@pytest.mark.parametrize(
    "name",
    [
        *("lr_test", "anova", "drop1", "step", "robust", "pseudo_r2", "profile_intervals"),
        *("dispersion_test", "goodness_of_fit", "hosmer_lemeshow", "hauck_donner"),
    ],
)
def test_non_mle_fit_raises_argument_error(name):
    model = bc.Model("low ~ smoke", bc.datasets.load("birthwt"), "binomial")
    for fit in (model.fit(random_seed=1), model.fit("map")):
        with pytest.raises(bc.ArgumentError, match="method='mle'"):
            getattr(classical, name)(fit)
    with pytest.raises(bc.ArgumentError, match="takes the result of model.fit.., not a Model"):
        getattr(classical, name)(model)


def test_frequencies_equal_repeated_rows():
    data, _ = simulate_data("negbinomial", size=80)
    data["f"], data["h"] = data["n"] % 4, np.arange(80) % 40
    data["yes"] = data["y"] > 2

    def compute_statistics(frame, **options):
        poisson, negbin = (
            fit_mle("y ~ x + g", frame, f, **options) for f in ("poisson", "negbinomial")
        )
        logistic = fit_mle("yes ~ x + noise", frame, "binomial", **options)
        tables = [
            classical.vuong(poisson, negbin)["statistic"],
            classical.dispersion_test(poisson, "quadratic").statistic,
            classical.goodness_of_fit(poisson, "pearson").statistic,
            classical.hosmer_lemeshow(logistic).statistic,
            classical.scores(logistic),
            classical.scores(logistic, frame),
            classical.step(negbin, "~ . + noise", criterion="bic").path["bic"],
            classical.robust(negbin).summary()["se"],
            classical.robust(negbin, "h").summary()["se"],
            *(
                f(negbin)
                for f in (classical.anova, classical.profile_intervals, classical.pseudo_r2)
            ),
        ]
        return np.concatenate([np.ravel(table) for table in tables])

    repeated = data.loc[data.index.repeat(data["f"])]
    assert compute_statistics(data, frequency="f") == pytest.approx(
        compute_statistics(repeated), rel=1e-5
    )
