"""End-to-end tests of `analyze`, mostly on data simulated from a known family."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.analysis import candidates, screening
from bayescount.analysis.problem import build_problem
from bayescount.analysis.screening import screen_alternatives
from bayescount.analysis.selection import rank_candidates
from bayescount.specification.definition import Roles
from benchmarks import analyze as study

BASE_FAMILIES = ["poisson", "negbinomial"]
INITIAL_FAMILIES = [*BASE_FAMILIES, "negbinomial1"]
QUINE = bc.datasets.load("quine")


def join_reasons(analysis):
    return " ".join(analysis.reasons)


def simulate_two_groups(sample_response, row_count=400):
    x = np.arange(row_count) % 2
    return pd.DataFrame({"x": x, "y": sample_response(np.random.default_rng(1), x)})


@pytest.fixture(scope="module")
def quine_analysis():
    return bc.analyze("Days ~ Eth", QUINE, families=BASE_FAMILIES, random_seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("true_family", study.CORRECT_FAMILIES)
def test_true_family_is_recommended(true_family):
    assert study.recommend_family(true_family, seed=0) in study.CORRECT_FAMILIES[true_family]


def test_results_match_public_functions(quine_analysis):
    fits = {
        family: bc.Model("Days ~ Eth", QUINE, family).fit(random_seed=1) for family in BASE_FAMILIES
    }
    comparison = bc.checks.compare(fits)
    pd.testing.assert_frame_equal(quine_analysis.comparison[comparison.columns], comparison)
    pd.testing.assert_frame_equal(quine_analysis.fit.summary(), fits["negbinomial"].summary())
    assert quine_analysis.checks["poisson"].equals(bc.checks.run(fits["poisson"], random_seed=1))
    assert quine_analysis.comparison["parameters"].to_dict() == {"negbinomial": 3, "poisson": 2}


def test_reasons_repr_and_methods_describe_recommendation(quine_analysis):
    assert (quine_analysis.recommended, quine_analysis.adequate) == ("negbinomial", True)
    assert quine_analysis.reasons[0].startswith("negbinomial is recommended")
    assert (
        "poisson fails the checks of dispersion, zeros and shape, and is clearly"
        in join_reasons(quine_analysis)
    )
    assert repr(quine_analysis).startswith("Use the negbinomial model")
    assert "<li>negbinomial is recommended" in quine_analysis._repr_html_()
    for phrase in ("Bayesian negative binomial", "146 observations", "seed 1", "the Poisson model"):
        assert phrase in quine_analysis.methods


def test_unseeded_analysis_records_reproducible_seed():
    first = bc.analyze("Days ~ Eth", QUINE, families=["poisson"])
    second = bc.analyze("Days ~ Eth", QUINE, families=["poisson"], random_seed=first.random_seed)
    assert first.comparison.equals(second.comparison)


def test_loo_is_computed_once_for_each_fit(monkeypatch):
    from bayescount.checks import crossvalidation

    calls, original = [], crossvalidation.compute_pointwise_loo
    monkeypatch.setattr(
        crossvalidation, "compute_pointwise_loo", lambda *x: calls.append(1) or original(*x)
    )
    bc.analyze("Days ~ Eth", QUINE, families=BASE_FAMILIES, random_seed=1)
    assert len(calls) == 2


def test_dropped_rows_warn_once_and_apply_to_all_candidates():
    data = QUINE.assign(Sex=QUINE["Sex"].mask(QUINE.index < 3))
    families = ["negbinomial", "hurdle_negbinomial"]
    with pytest.warns(bc.DataWarning, match="Dropped 3 of 146 rows") as caught:
        analysis = bc.analyze("Days ~ Eth | Sex", data, families=families, random_seed=1)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert [fit.nobs for fit in analysis.fits.values()] == [143, 143]
    assert analysis.notes == [str(caught[0].message)]
    assert "The terms after | apply only to hurdle_negbinomial." in analysis.reasons
    assert "excluding 3 of 146 rows" in analysis.methods


def test_truncation_is_suggested_but_not_inferred():
    data = simulate_two_groups(lambda rng, x: rng.poisson(2.5 + x)).query("y > 0")
    analysis = bc.analyze("y ~ x", data, families=BASE_FAMILIES, random_seed=1)
    assert not analysis.adequate
    assert analysis.recommended == analysis.comparison["elpd"].idxmax()
    assert analysis.reasons[0].startswith("No model is adequate: each fails a check.")
    assert "The data have no zeros" in join_reasons(analysis)
    assert "There was no model that failed no check" in analysis.methods
    truncated_analysis = bc.analyze("y ~ x", data, truncated=True, random_seed=1)
    assert (truncated_analysis.recommended, truncated_analysis.adequate) == (
        "truncated_poisson",
        True,
    )
    assert "no zeros" not in join_reasons(truncated_analysis)


def test_large_counts_without_zeros_do_not_suggest_truncation():
    analysis = bc.analyze(
        "y ~ x", simulate_two_groups(lambda rng, x: rng.poisson(30 + x)), random_seed=1
    )
    assert (list(analysis.fits), analysis.recommended) == (INITIAL_FAMILIES, "poisson")
    assert "truncated" not in join_reasons(analysis)


def test_underdispersion_adds_compoisson():
    data = simulate_two_groups(lambda rng, x: rng.binomial(20, 0.5 + 0.1 * x))
    analysis = bc.analyze("y ~ x", data, random_seed=1)
    assert list(analysis.fits) == [*INITIAL_FAMILIES, "compoisson"]
    assert analysis.recommended == "compoisson"
    assert "It added compoisson, as the data vary less than poisson expects." in analysis.reasons


def test_fallback_families_are_added_when_none_is_adequate():
    data = simulate_two_groups(lambda rng, x: rng.poisson(rng.choice([20, 80], len(x))))
    analysis = bc.analyze("y ~ x", data, random_seed=1)
    assert list(analysis.fits) == [*BASE_FAMILIES, "negbinomial1", "genpoisson"]
    assert not analysis.adequate


@pytest.mark.parametrize(("theta", "expected"), [(1e9, "binomial"), (5, "betabinomial")])
def test_response_with_trials_selects_binomial_or_betabinomial(theta, expected):
    data = simulate_two_groups(
        lambda rng, x: rng.binomial(15, rng.beta(theta / 3, theta * 2 / 3, len(x)))
    )
    analysis = bc.analyze("y ~ x", data.assign(n=15), trials="n", random_seed=1)
    assert (analysis.recommended, analysis.adequate) == (expected, True)


def test_binary_response_is_reported_as_untestable():
    analysis = bc.analyze("low ~ smoke", bc.datasets.load("birthwt"), random_seed=1)
    assert (list(analysis.fits), analysis.adequate) == (["binomial"], False)
    assert repr(analysis).startswith("Use the binomial model, though the checks cannot test it")
    assert "by construction" in join_reasons(analysis)
    assert "uninformative" in analysis.methods


def test_frequencies_equal_repeated_rows(quine_analysis):
    frequency_table = QUINE.value_counts(["Days", "Eth"]).reset_index()
    analysis = bc.analyze(
        "Days ~ Eth", frequency_table, frequency="count", families=BASE_FAMILIES, random_seed=1
    )
    assert analysis.fit.nobs == 146
    elpd = analysis.comparison["elpd"]
    assert elpd["negbinomial"] == pytest.approx(
        quine_analysis.comparison["elpd"]["negbinomial"], abs=0.3
    )


def test_exposure_accounts_for_apparent_overdispersion():
    time = np.tile([1, 1, 10, 10], 100)
    data = simulate_two_groups(lambda rng, x: rng.poisson(time * (1 + x))).assign(time=time)
    analysis = bc.analyze("y ~ x", data, exposure="time", families=BASE_FAMILIES, random_seed=1)
    assert (analysis.recommended, analysis.adequate) == ("poisson", True)


def test_group_effects_account_for_apparent_overdispersion():
    site = np.arange(400) // 40
    data = simulate_two_groups(lambda rng, x: rng.poisson(rng.lognormal(3, 0.4, 10)[site])).assign(
        site=site
    )
    analysis = bc.analyze("y ~ x + (1 | site)", data, random_seed=1)
    assert (analysis.recommended, analysis.adequate) == ("poisson", True)
    expected = {"poisson": 3, "negbinomial": 4, "negbinomial1": 4}
    assert analysis.comparison["parameters"].to_dict() == expected


def test_betabinomial_fails_for_single_trials():
    data = bc.datasets.load("birthwt").assign(n=1)
    families = ["betabinomial", "binomial"]
    analysis = bc.analyze("low ~ smoke", data, trials="n", families=families, random_seed=1)
    assert "betabinomial could not be fitted. A betabinomial model needs" in join_reasons(analysis)


def test_candidate_failure_does_not_abort_analysis():
    data = simulate_two_groups(lambda rng, x: rng.poisson(3 + x))
    analysis = bc.analyze(
        "y ~ x", data, dispersion="~ x + I(2 * x)", families=BASE_FAMILIES, random_seed=1
    )
    assert (analysis.recommended, list(analysis.failures)) == ("poisson", ["negbinomial"])
    assert "collinear" in analysis.failures["negbinomial"]
    assert "negbinomial could not be fitted." in join_reasons(analysis)
    assert "could not fit the negative binomial model" in analysis.methods


def test_unexpected_exception_does_not_abort_analysis(monkeypatch):
    original = candidates.fit_posterior

    def fit_posterior(model, *options):
        if model.family.name == "poisson":
            raise np.linalg.LinAlgError("Singular matrix")
        return original(model, *options)

    monkeypatch.setattr(candidates, "fit_posterior", fit_posterior)
    analysis = bc.analyze("Days ~ Eth", QUINE, families=BASE_FAMILIES, random_seed=1)
    assert analysis.failures == {"poisson": "LinAlgError: Singular matrix"}


def test_error_is_raised_when_all_candidates_fail():
    with pytest.raises(bc.DataError, match="collinear"):
        bc.analyze("Days ~ x + I(2 * x)", QUINE.assign(x=QUINE.index), random_seed=1)


def test_unconverged_fit_is_not_adequate():
    with pytest.warns(bc.ConvergenceWarning, match="may not have converged"):
        analysis = bc.analyze(
            "Days ~ Eth", QUINE, families=["negbinomial"], draws=100, chains=1, random_seed=1
        )
    assert not analysis.adequate
    assert analysis.comparison["failed"].item() == "convergence"


def test_unused_arguments_are_reported():
    analysis = bc.analyze(
        "Days ~ Eth | Sex",
        QUINE,
        families=["poisson"],
        priors={"theta": bc.Prior("Gamma", alpha=2, beta=1)},
        random_seed=1,
    )
    assert "The terms after | were not used" in join_reasons(analysis)
    assert analysis.notes == ["No candidate used the prior for dispersion: theta."]


def test_truncation_is_not_suggested_when_small_counts_are_absent_too():
    data = simulate_two_groups(lambda rng, x: rng.poisson(rng.choice([100, 500_000], len(x))))
    analysis = bc.analyze("y ~ x", data, families=["negbinomial"], random_seed=1)
    assert analysis.checks["negbinomial"].loc["zeros", "expected"] > 3
    assert "truncated" not in join_reasons(analysis)


def simulate_linear_variance(row_count=600, intercept=2.0, zero_probability=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count)
    y = rng.poisson(rng.gamma(np.exp(intercept + x) / 4, 4))
    return pd.DataFrame({"x": x, "y": y * (rng.random(row_count) >= zero_probability)})


def test_linear_variance_is_not_mistaken_for_zero_part():
    analysis = bc.analyze("y ~ x", simulate_linear_variance(), random_seed=1)
    assert (analysis.recommended, analysis.adequate) == ("negbinomial1", True)
    assert "did not sample hurdle_negbinomial1 and zero_inflated_negbinomial1" in join_reasons(
        analysis
    )


def test_linear_variance_is_recommended_with_zero_part():
    data = simulate_linear_variance(300, intercept=3, zero_probability=0.3)
    analysis = bc.analyze("y ~ x", data, random_seed=1)
    assert analysis.recommended in study.CORRECT_FAMILIES["zero_inflated_negbinomial1"]
    assert analysis.adequate


def test_linear_variance_is_recommended_for_truncated_counts():
    data = simulate_linear_variance().query("y > 0")
    analysis = bc.analyze("y ~ x", data, truncated=True, random_seed=1)
    assert analysis.recommended == "truncated_negbinomial1"


def test_linear_variance_replaces_negbinomial():
    analysis = bc.analyze("y ~ x", simulate_linear_variance(300, intercept=5), random_seed=1)
    quadratic = analysis.comparison.loc["negbinomial"]
    assert (quadratic["failed"], quadratic["beaten"]) == ("dispersion", True)
    assert analysis.recommended == "negbinomial1"


def test_alternative_is_sampled_when_mode_is_unavailable(monkeypatch):
    def fit_mode(model, method):
        raise bc.FitError("There is no mode.")

    monkeypatch.setattr(screening, "fit_mode", fit_mode)
    problem = build_problem("y ~ x", simulate_linear_variance(100), roles=Roles())
    name = "hurdle_negbinomial"
    evaluated = {
        name: candidates.evaluate_candidate(
            problem.build_specification(name),
            candidates.SamplingOptions(1000, 4, 1, False),
            problem.columns,
        )
    }
    tried = [name, "zero_inflated_negbinomial"]  # the second simulates a failed fit
    actual = screen_alternatives(problem, tried, evaluated, rank_candidates(evaluated))
    assert actual == {"hurdle_negbinomial1": True, "zero_inflated_negbinomial1": True}
