"""Predictive checks fail misspecified models with a hint, and pass correct ones."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from tests import reference

FORMULAS = {
    "quine": "Days ~ Eth + Sex + Age + Lrn",
    "biochemists": "art ~ fem + mar + kid5 + phd + ment",
}
both_methods = pytest.mark.parametrize("method", ["mle", "posterior"])


@functools.cache
def fit_dataset(name, family, method):
    return bc.Model(FORMULAS[name], bc.datasets.load(name), family).fit(method, random_seed=1)


def fit_counts(y, family="poisson"):
    return bc.Model("y ~ 1", pd.DataFrame({"y": y}), family).fit("mle")


@both_methods
@pytest.mark.parametrize(
    ("name", "check", "diagnosis"),
    [("quine", bc.checks.dispersion, "Overdispersion"), ("biochemists", bc.checks.zeros, "More")],
)
def test_poisson_fails_where_the_negative_binomial_passes(name, check, diagnosis, method):
    failed = check(fit_dataset(name, "poisson", method), random_seed=1)
    assert failed.passed is False
    assert failed.observed > failed.upper
    assert failed.message.startswith(diagnosis)
    assert "Try family='negbinomial'" in failed.message
    for run_check in (bc.checks.dispersion, bc.checks.zeros):
        assert run_check(fit_dataset(name, "negbinomial", method), random_seed=1).passed is True


def test_statistics_match_closed_forms():
    fit, y = fit_dataset("biochemists", "poisson", "mle"), reference.load_dataset("biochemists").art
    mu = fit.predict().estimate
    zeros = bc.checks.zeros(fit, random_seed=1)
    dispersion = bc.checks.dispersion(fit, random_seed=1)
    assert zeros.observed == 275
    assert zeros.expected == pytest.approx(np.exp(-mu).sum(), abs=1.5)
    assert dispersion.observed == pytest.approx(((y - mu) ** 2 / mu).mean())
    assert dispersion.expected == pytest.approx(1, abs=0.02)


def test_custom_statistic_has_two_sided_p_value():
    y = np.repeat([0, 1, 2, 3, 6], [8, 12, 10, 9, 1])
    check = bc.checks.statistic(fit_counts(y), np.max, n=20_000, random_seed=1)
    assert check.observed == 6
    assert check.p_value == pytest.approx(2 * (1 - stats.poisson.cdf(5, y.mean()) ** 40), abs=0.02)


def test_underdispersion_and_zero_deficit_are_reported():
    rng = np.random.default_rng(1)
    underdispersed = bc.checks.dispersion(fit_counts(rng.binomial(6, 0.7, 200)), random_seed=1)
    assert underdispersed.message.startswith("Underdispersion")
    y = rng.poisson(1.5, 400)
    assert "'truncated_poisson'" in bc.checks.zeros(fit_counts(y[y > 0]), random_seed=1).message


def test_shape_check_fails_where_dispersion_and_zeros_pass():
    y = np.repeat([0, 1, 2, 3, 4, 5], [54, 150, 10, 130, 40, 16])
    table = bc.checks.run(fit_counts(y), random_seed=1)
    assert table.passed.to_dict() == {"dispersion": True, "zeros": True, "shape": False}
    assert "10 counts of 2" in table.message["shape"]


def test_pass_by_construction_sets_passed_to_none():
    for check, name in [
        (bc.checks.zeros, "biochemists_hurdle_poisson"),
        (bc.checks.zeros, "biochemists_zip"),
        (bc.checks.dispersion, "birthwt_logistic"),
    ]:
        result = check(reference.build_model(name).fit("mle"), random_seed=1)
        assert result.passed is None
        assert "by construction" in result.message


def test_run_controls_family_wise_error_rate():
    rng = np.random.default_rng(1)
    tables = [
        bc.checks.run(fit_counts(rng.poisson(2, 60)), n=200, random_seed=rng) for _ in range(100)
    ]
    assert sum(not all(table.passed) for table in tables) <= stats.binom.ppf(0.99, 100, 0.05)


def test_run_is_seeded_and_prints_its_messages_in_full():
    first, second = (
        bc.checks.run(fit_dataset("quine", "poisson", "mle"), random_seed=1) for _ in "12"
    )
    assert first.equals(second)
    for rendered in (" ".join(repr(first).split()), first._repr_html_().replace("&#x27;", "'")):
        assert all(message in rendered for message in first.message)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: bc.checks.run(fit.summary()), "result of model.fit"),
        (lambda fit: bc.checks.zeros(fit, n=10), "at least 200"),
        (lambda fit: bc.checks.statistic(fit, np.sort), "one number"),
        (lambda fit: bc.checks.statistic(fit, lambda y: np.nan), "NaN"),
        (bc.checks.loo, "needs a posterior"),
        (lambda fit: bc.checks.loo(fit.summary()), "fit"),
    ],
)
def test_invalid_arguments_raise_argument_error(call, message):
    with pytest.raises(bc.ArgumentError, match=message):
        call(fit_dataset("quine", "poisson", "mle"))


@pytest.mark.parametrize("means", [[2000, 8000], [100, 500_000]], ids=["unexpected", "expected"])
def test_truncation_is_not_suggested_for_large_counts(means):
    """Neither where the model expects no zeros, nor where it expects some through misfit."""
    y = np.random.default_rng(1).poisson(np.repeat(means, 200))
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "negbinomial").fit("mle")
    table = bc.checks.run(fit, random_seed=1)
    check = bc.checks.statistic(fit, np.max, random_seed=1)
    assert table.passed["shape"] is False
    assert check.passed is False
    assert "truncated" not in " ".join([*table.message, check.message])


def test_other_variance_function_is_suggested_before_zero_part():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = pd.DataFrame({"x": x, "y": rng.poisson(rng.gamma(np.exp(2 + x) / 4, 4))})
    table = bc.checks.run(bc.Model("y ~ x", data, "negbinomial").fit("mle"), random_seed=1)
    messages = table.message[table.passed.eq(False)]
    assert len(messages) > 0
    assert messages.str.contains("Try family='negbinomial1'").all()
