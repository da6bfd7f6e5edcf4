"""A slice of the simulation study: the checks hold their level, and find what is missing."""

import pytest
from scipy import stats

from benchmarks.check_calibration import (
    StructureCase,
    find_distribution_failures,
    find_structure_failures,
    measure_failure_rates,
)


def compute_max_rate(count):
    return stats.binom.ppf(0.999, count, 0.05) / count


def test_zero_inflation_fails_a_negative_binomial():
    families = "zero_inflated_poisson", "negbinomial"
    assert (
        measure_failure_rates(find_distribution_failures, families, "posterior", 10)["run"] >= 0.9
    )


@pytest.mark.parametrize(
    ("effect", "check"),
    [
        ("curve", "linearity"),
        ("series", "autocorrelation"),
        ("clusters", "clustering"),
        ("field", "spatial"),
    ],
)
@pytest.mark.parametrize("response", ["poisson", "binomial"])
def test_missing_term_is_found(response, effect, check):
    rates = measure_failure_rates(
        find_structure_failures, StructureCase(response, effect), "mle", 3
    )
    assert rates[check] == 1


@pytest.mark.slow
def test_checks_of_distribution_are_neither_strict_nor_lenient():
    rates = measure_failure_rates(find_distribution_failures, ("negbinomial",) * 2, "mle", 150)
    assert rates.max() <= compute_max_rate(150)
    assert rates.mean() >= 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        StructureCase("rare"),
        StructureCase("negbinomial", family="poisson"),
        StructureCase("binomial", "clusters", "x + z + (1 | g)"),
    ],
    ids=["rare_events", "overdispersion", "groups"],
)
def test_checks_of_structure_hold_their_level(case):
    rates = measure_failure_rates(find_structure_failures, case, "mle", 60).drop("run")
    assert rates.max() <= compute_max_rate(60)


@pytest.mark.slow
def test_run_holds_its_level_with_an_effect_for_every_row():
    case = StructureCase("poisson", "series", "x + z + ar1(t)")
    assert measure_failure_rates(
        find_structure_failures, case, "mle", 20
    ).max() <= compute_max_rate(20)
