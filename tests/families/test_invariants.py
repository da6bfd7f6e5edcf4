"""Invariants of every family. The tests are parametrised over the registry."""

import itertools

import numpy as np
import pytest
from scipy import stats

from bayescount.arrays import numeric
from bayescount.density.likelihood import build_jets
from bayescount.families import FAMILIES, Predictors, get_family
from tests.families import exact

DISTRIBUTIONS = {
    name: family for name, family in FAMILIES.items() if not family.full_likelihood_family
}
NONDEFAULT_LINK_FAMILIES = {
    f"{name}-{link}": get_family(name, link)
    for name, family in DISTRIBUTIONS.items()
    if family.has_trials
    for link in ("probit", "cloglog")
}
TYPICAL_SETTINGS = [
    (-2.0, 0.4, 0.0),
    (1.0, -1.0, -0.5),
    (0.0, 0.0, 2.0),
    (2.2, 1.5, -1.5),
    (4.5, -3, 1.0),
]
EXTREME_SETTINGS = list(
    itertools.product([-700, -200, -18.4, 1, 30, 700], [-300, -10, 0, 10, 23, 300])
)


def parametrize_families(families):
    return pytest.mark.parametrize("family", families.values(), ids=families)


parametrize_all_families = parametrize_families(DISTRIBUTIONS | NONDEFAULT_LINK_FAMILIES)


def build_predictors(family, main, zero, dispersion, trials=12.0):
    values_by_part = {"main": main, "zero": zero, "dispersion": dispersion}
    part_values = {part: np.asarray(values_by_part[part], dtype=float)[()] for part in family.parts}
    return Predictors(**part_values, trials=trials if family.has_trials else 1.0)


def enumerate_support(family, eta, stop=20_000):
    y = np.arange(stop, dtype=float)
    return y[family.is_in_support(y, eta)]


def build_grid(family, settings, counts):
    """Return `y` and `eta` as vectors, for each pair of a setting and a count in its support."""
    main, zero, dispersion, y = np.array([(*s, y) for s in settings for y in counts], float).T
    is_supported = family.is_in_support(y, build_predictors(family, main, zero, dispersion))
    return y[is_supported], build_predictors(
        family, main[is_supported], zero[is_supported], dispersion[is_supported]
    )


def is_series(family):
    """Whether the reference formula is an infinite series, which is intractable at large means."""
    return family.name.endswith("compoisson")


@parametrize_all_families
@pytest.mark.parametrize("setting", TYPICAL_SETTINGS)
def test_pmf_is_normalized_and_matches_mean_and_variance(family, setting):
    eta = build_predictors(family, *setting)
    y = enumerate_support(family, eta)
    pmf = np.exp(family.logpmf(numeric, y, eta))
    assert pmf.sum() == pytest.approx(1, abs=1e-11)
    assert family.mean(eta) == pytest.approx(pmf @ y, rel=1e-10)
    assert family.variance(eta) == pytest.approx(pmf @ (y - pmf @ y) ** 2, rel=1e-9, abs=1e-12)


@parametrize_families(DISTRIBUTIONS)
def test_logpmf_matches_reference_formula(family):
    for setting, y in itertools.product(TYPICAL_SETTINGS, [0, 1, 2, 7, 12, 150]):
        eta = build_predictors(family, *setting)
        if family.is_in_support(y, eta):
            expected = exact.logpmf(family, y, eta, digits=50)
            assert family.logpmf(numeric, y, eta) == pytest.approx(expected, rel=1e-11, abs=1e-11)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("poisson", stats.poisson(np.e)),
        ("negbinomial", stats.nbinom(2, 2 / (2 + np.e))),
        ("negbinomial1", stats.nbinom(2 * np.e, 2 / 3)),
        ("binomial", stats.binom(12, np.e / (1 + np.e))),
        ("betabinomial", stats.betabinom(12, 2 * np.e / (1 + np.e), 2 / (1 + np.e))),
    ],
)
def test_logpmf_matches_scipy(name, reference):
    family, y = get_family(name), np.arange(13.0)
    actual = family.logpmf(numeric, y, build_predictors(family, 1.0, None, np.log(2)))
    np.testing.assert_allclose(actual, reference.logpmf(y), rtol=1e-12)


@parametrize_all_families
def test_log_free_ignores_main_and_zero_parts_and_is_zero_at_zero(family):
    eta = build_predictors(family, 1.0, 0.3, 0.7)._replace(main=None, zero=None)
    assert family.log_free(numeric, 0.0, eta) == pytest.approx(0, abs=1e-15)


@parametrize_all_families
@pytest.mark.parametrize("setting", [*TYPICAL_SETTINGS, (-30.0, 0.0, -31.0), (1.2, 0.0, 6.0)])
def test_draws_match_pmf(family, setting):
    size, eta = 20_000, build_predictors(family, *setting)
    draws = family.sample(np.random.default_rng(1), eta._replace(main=np.full(size, eta.main)))
    assert draws.dtype == np.int64
    assert family.is_in_support(draws, eta).all()
    y = enumerate_support(family, eta)
    cdf = np.cumsum(np.exp(family.logpmf(numeric, y, eta)))
    empirical_cdf = np.searchsorted(np.sort(draws), y, side="right") / size
    # Massart's bound: a correct sampler exceeds it with probability at most 1e-4.
    assert np.abs(empirical_cdf - cdf).max() < np.sqrt(np.log(2e4) / 2 / size)
    if cdf[-1] > 1 - 1e-9:
        assert (
            abs(draws.mean() - family.mean(eta))
            <= 4.5 * np.sqrt(family.variance(eta) / size) + 1e-9
        )


@parametrize_all_families
def test_batched_logpmf_equals_scalar_logpmf(family):
    rng = np.random.default_rng(2)
    y = rng.integers(family.min_count, 12, size=200).astype(float)
    eta = build_predictors(family, *rng.normal(size=(2, 5, 200)), rng.normal(size=(5, 1)))
    stacked = family.logpmf(numeric, y, build_jets(eta, order=1))
    assert family.sample(rng, eta).shape == family.variance(eta).shape == (5, 200)
    for draw, row in zip(rng.integers(5, size=10), rng.integers(200, size=10), strict=True):
        part_values = {
            p: np.broadcast_to(getattr(eta, p), (5, 200))[draw, row] for p in family.parts
        }
        scalar = family.logpmf(numeric, y[row], build_jets(eta._replace(**part_values), order=2))
        assert stacked.value[draw, row] == pytest.approx(scalar.value, rel=1e-11)
        for part, slope in stacked.first.items():
            assert slope[draw, row] == pytest.approx(scalar.first.get(part, 0), rel=1e-9, abs=1e-10)


@parametrize_all_families
def test_derivatives_match_finite_differences(family):
    settings = [*TYPICAL_SETTINGS, (1.0, 0.0, 8.5), (-120.0, 0.0, 1.0), (-3.0, -700.0, -80.0)]
    if is_series(family):
        settings[-3] = (1.25, 0.0, 4.0)  # at theta > 1000, rounding dominates finite differences
    y, eta = build_grid(family, settings, [0, 1, 3, 12])
    jet = family.logpmf(numeric, y, build_jets(eta, order=2))
    tolerance = 1e-9 * (100 + np.abs(jet.value))
    for a in family.parts:

        def compute_shifted_logpmf(step, a=a):
            shifted = eta._replace(**{a: getattr(eta, a) + step})
            return family.logpmf(numeric, y, build_jets(shifted, order=1))

        finite_difference = (
            8 * (compute_shifted_logpmf(1e-4) - compute_shifted_logpmf(-1e-4))
            - compute_shifted_logpmf(2e-4)
            + compute_shifted_logpmf(-2e-4)
        ) / 12e-4
        pairs = [(jet.first[a], finite_difference.value)]
        pairs += [
            (jet.second.get((min(a, b), max(a, b)), 0), finite_difference.first[b])
            for b in family.parts
        ]
        for actual, expected in pairs:
            np.testing.assert_array_less(
                np.abs(actual - expected), 1e-7 * np.abs(actual) + tolerance
            )


@parametrize_all_families
def test_symbolic_logpmf_matches_numeric_logpmf(family):
    import pytensor
    import pytensor.tensor as pt

    from bayescount.arrays import symbolic

    settings = [*TYPICAL_SETTINGS, (1.0, 0.0, 23.0), (-700.0, 0.0, 0.0), (-18.4, -700.0, -100.0)]
    if family.link.name == "probit":
        settings[-2] = (-30.0, 0.0, 0.0)  # a probit's tail is the square of a logit's
    y, eta = build_grid(family, settings, [0, 1, 3, 12])
    inputs = {part: pt.dvector(part) for part in family.parts}
    graph = family.logpmf(symbolic, pt.as_tensor(y), eta._replace(**inputs))
    outputs = [graph, *pytensor.grad(graph.sum(), list(inputs.values()))]
    evaluate_graph = pytensor.function(list(inputs.values()), outputs, mode="FAST_COMPILE")
    value, *slopes = evaluate_graph(*(getattr(eta, part) for part in inputs))
    jet = family.logpmf(numeric, y, build_jets(eta, order=1))
    np.testing.assert_allclose(value, jet.value, rtol=1e-10, atol=1e-8)
    for part, slope in zip(inputs, slopes, strict=True):
        np.testing.assert_allclose(slope, jet.first[part], rtol=1e-7, atol=1e-7)


@parametrize_families(DISTRIBUTIONS)
def test_logpmf_is_accurate_at_extreme_parameters(family):
    for (main, dispersion), y in itertools.product(EXTREME_SETTINGS, [0, 1, 12, 1e7]):
        eta = build_predictors(family, main, -1.0, dispersion, trials=max(y, 12.0))
        is_intractable = is_series(family) and (main > 1 or dispersion > 0 or dispersion < -60)
        if (
            is_intractable
            or not family.is_in_support(y, eta)
            or (dispersion and eta.dispersion is None)
        ):
            continue
        expected = exact.logpmf(family, y, eta, digits=600)
        actual = family.logpmf(numeric, y, eta)
        assert actual == pytest.approx(expected, rel=1e-11, abs=1e-10 + 2e-13 * eta.trials * y), eta


@parametrize_families(DISTRIBUTIONS)
@pytest.mark.parametrize("dispersion", [-10.0, 0.0, 3.0, 23.0])
def test_logpmf_is_accurate_at_counts_of_ten_million(family, dispersion):
    main = 0.0 if family.has_trials else np.log(1e7)
    eta, y = build_predictors(family, main, -1.0, dispersion, trials=2e7), 1e7 + 300
    if is_series(family):  # test normalisation instead of the reference formula
        eta = eta._replace(dispersion=min(dispersion, 3.0))
        half_width = 12 * np.sqrt(1e7 / np.exp(eta.dispersion))
        y = np.round(1e7 + np.arange(-200, 200) * (stride := half_width // 200))
        total = stride * np.exp(family.logpmf(numeric, y, eta)).sum()
        assert total == pytest.approx(1 / (1 + np.exp(-1)) if eta.zero else 1, rel=2e-5)
    else:
        expected = exact.logpmf(family, y, eta, digits=60)
        assert family.logpmf(numeric, y, eta) == pytest.approx(expected, abs=1e-6)


@parametrize_all_families
def test_probabilities_never_sum_above_one(family):
    """A Markov chain would be trapped wherever cancellation inflated the likelihood."""
    grid = itertools.product(
        [-1e4, -700, -150, -30, 0, np.log(3), 2.5, 30, 100, 700],
        [-1e17, -700, 0, 40],
        [-650, -300, -70, -30, -10, 5, 10, 14, 30, 70, 300, 650],
    )
    eta = build_predictors(family, *np.array(list(grid)).T[..., None])
    with np.errstate(all="ignore"):
        pmf = np.exp(family.logpmf(numeric, enumerate_support(family, eta, stop=60), eta))
    assert not np.isnan(pmf).any()
    assert pmf.sum(axis=1).max() < 1 + 1e-7


@parametrize_families(DISTRIBUTIONS)
def test_derivatives_are_finite_at_extreme_parameters(family):
    settings = [(main, -1.0, d) for main, d in EXTREME_SETTINGS if main < 700 or d <= 0]
    y, eta = build_grid(family, settings, [0, 1, 12, 1e7])
    jet = family.logpmf(numeric, y, build_jets(eta, order=2))
    for values in (jet.value, *jet.first.values(), *jet.second.values()):
        assert np.isfinite(values).all()


@parametrize_all_families
def test_draws_are_in_support_at_extreme_parameters(family):
    _, eta = build_grid(family, [(main, -1.0, d) for main, d in EXTREME_SETTINGS], [1] * 50)
    assert family.is_in_support(family.sample(np.random.default_rng(3), eta), eta).all()


@parametrize_all_families
def test_suggested_families_have_same_support_and_zero_process(family):
    for name in filter(None, (family.wider, family.narrower, family.alternative)):
        other = FAMILIES[name]
        assert other.name != family.name
        assert (other.min_count, other.has_trials) == (family.min_count, family.has_trials)
        assert (other.is_mixture, "zero" in other.parts) == (
            family.is_mixture,
            "zero" in family.parts,
        )
