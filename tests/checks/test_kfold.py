"""Refits, against leave-one-out densities that are known exactly."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc

Y = np.array([2, 4, 3, 1, 5, 2, 3, 4, 2, 28])


def fit_conjugate(y, seed=1, **options):
    """Fit a log rate with a flat prior: a gamma posterior and a negative binomial predictive."""
    model = bc.Model(
        "y ~ 1",
        pd.DataFrame({"y": y} | options.pop("columns", {})),
        "poisson",
        priors="flat",
        **options,
    )
    return model.fit(draws=4000, random_seed=seed)


def compute_exact_elpd(y, total, count):
    return stats.nbinom.logpmf(y, total, count / (count + 1))


def test_one_fold_for_each_row_is_exact_leave_one_out():
    y = Y[:-1]
    result = bc.checks.kfold(fit_conjugate(y), k=9)
    np.testing.assert_allclose(result.elpd_i, compute_exact_elpd(y, y.sum() - y, 8), atol=0.03)


def test_loo_refits_row_with_high_pareto_k():
    expected, errors = compute_exact_elpd(Y, Y.sum() - Y, 9), []
    for seed in range(8):  # both estimates of the outlier's density have high variance
        fit = fit_conjugate(Y, seed)
        with pytest.warns(bc.ConvergenceWarning, match=r"Pareto k.*rows 9\)"):
            smoothed = bc.checks.loo(fit, refit=False)
        refitted = bc.checks.loo(fit)
        assert not refitted.warning
        np.testing.assert_allclose(refitted.elpd_i[:9], expected[:9], atol=0.03)
        assert refitted.elpd_i[9] == pytest.approx(expected[9], abs=1.5)
        errors.append([refitted.elpd - expected.sum(), smoothed.elpd - expected.sum()])
    refit_error, psis_error = np.abs(errors).mean(axis=0)
    assert refit_error < 0.7 * psis_error


def test_grouped_folds_hold_out_all_observations_of_group():
    columns = {"g": list("aabbcc"), "n": [1, 2, 3, 1, 2, 2]}
    y, g = np.repeat(Y[:6], columns["n"]), np.repeat(columns["g"], columns["n"])
    result = bc.checks.kfold(fit_conjugate(Y[:6], columns=columns, frequency="n"), 3, by="g")
    expected = [
        compute_exact_elpd(value, y[g != group].sum(), (g != group).sum())
        for value, group in zip(y, g, strict=True)
    ]
    np.testing.assert_allclose(result.elpd_i, expected, atol=0.03)


def test_elpd_is_lower_for_new_groups_than_new_rows():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(8), 10)
    data = pd.DataFrame({"g": g, "y": rng.poisson(np.exp(2 + rng.normal(size=8)[g]))})
    fits = {f: bc.Model(f, data, "poisson").fit(random_seed=1) for f in ("y ~ 1", "y ~ (1 | g)")}
    by_group = {name: bc.checks.kfold(fit, 4, by="g") for name, fit in fits.items()}
    by_row = bc.checks.kfold(fits["y ~ (1 | g)"], 4)
    assert by_group["y ~ (1 | g)"].elpd < by_row.elpd - 20
    assert bc.checks.compare(by_group).index.tolist() == ["y ~ (1 | g)", "y ~ 1"]
    for other in (by_row, fits["y ~ (1 | g)"]):
        with pytest.raises(bc.ArgumentError, match="same k, by, time"):
            bc.checks.compare({"a": by_group["y ~ 1"], "b": other})


def test_too_many_folds_raise_argument_error():
    with pytest.raises(bc.ArgumentError, match="only 2 groups of 'g'"):
        bc.checks.kfold(fit_conjugate(Y, columns={"g": [0, 1] * 5}), 3, by="g")


@pytest.mark.filterwarnings("ignore::bayescount.ConvergenceWarning")
def test_fold_may_contain_all_positive_counts_of_hurdle():
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": [0, 0, 0, 3]}), "hurdle_poisson").fit(random_seed=1)
    # Under a uniform prior, a zero follows two zeros in three rows with probability 3 / 5.
    np.testing.assert_allclose(np.exp(bc.checks.kfold(fit, 4).elpd_i[:3]), 0.6, atol=0.02)
