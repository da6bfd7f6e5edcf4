"""The subsampled likelihood estimate is positive and unbiased, so the posterior stays exact."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import bayescount as bc
from bayescount.arrays.newton import compute_inverse_root
from bayescount.density.subsampled import _RADIUS, Remainder, SubsampledDensity
from bayescount.optimization.search import find_local_maxima
from bayescount.samplers.independence import IndependenceSampler
from bayescount.samplers.proposal import AdaptiveProposal
from tests.densities import build_densities
from tests.samplers.test_posterior import assert_matches_quadrature

ROW_COUNT = 6000
MODELS = {
    "poisson": ("y ~ x + skewed + rare", "poisson", {"exposure": "time", "frequency": "frequency"}),
    "logit": ("yes ~ x + skewed + rare", "binomial", {}),
    "probit": ("yes ~ x + skewed", "binomial", {"link": "probit"}),
    "cloglog": ("yes ~ x + skewed", "binomial", {"link": "cloglog"}),
    "trials": ("y ~ x", "betabinomial", {"trials": "size"}),
    "negbinomial": ("y ~ x + skewed + rare", "negbinomial", {"dispersion": "~ x"}),
    "negbinomial1": ("y ~ x", "negbinomial1", {}),
    "genpoisson": ("y ~ x", "genpoisson", {}),
    "hurdle": ("y ~ x + skewed", "hurdle_negbinomial", {}),
    "inflated": ("y ~ x", "zero_inflated_negbinomial", {}),
    "bounded": ("y ~ x", "poisson", {"priors": {"x": bc.Prior("Uniform", lower=0, upper=1)}}),
}


def simulate_data():
    rng = np.random.default_rng(1)
    x, skewed, rare = (
        rng.normal(size=ROW_COUNT),
        rng.lognormal(size=ROW_COUNT),
        np.arange(ROW_COUNT) < 12,
    )
    mu = np.exp(1.5 + 0.4 * x + 0.02 * skewed + rare)
    y = rng.poisson(rng.gamma(4, mu / 4)) * (rng.logistic(size=ROW_COUNT) > 0.5 * x - 1)
    columns = {"x": x, "skewed": skewed, "rare": rare, "y": y, "yes": y > 2}
    return pd.DataFrame(columns).assign(
        time=rng.uniform(1, 2, ROW_COUNT),
        frequency=rng.integers(1, 4, ROW_COUNT),
        size=y + rng.poisson(5, ROW_COUNT) + 1,
    )


@pytest.fixture(params=MODELS)
def density(request):
    formula, family, options = MODELS[request.param]
    model = bc.Model(formula, simulate_data(), family, **options)
    return build_densities(model, has_jacobian=True)[0]


def sample_unit_vectors(count, dimension, rng):
    normal = rng.normal(size=(count, dimension))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def test_estimate_is_unbiased_near_mode_and_exact_far_from_it(density):
    mode, rng = find_local_maxima(density)[0], np.random.default_rng(2)
    estimate, root = SubsampledDensity(density, mode), compute_inverse_root(mode.information)
    assert estimate.cost < density.cost / 2
    for direction, distance in zip(
        sample_unit_vectors(3, density.size, rng), (2, 4, 40), strict=True
    ):
        z = mode.z + distance * root @ direction
        ratios = np.exp(
            estimate.compute_values(np.tile(z, (2000, 1)), rng) - density.compute_values(z[None])
        )
        assert (ratios.std() < 1e-9) == (distance == 40)
        assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios) + 1e-9)


def test_factors_are_bounded_away_from_zero_within_range(density):
    mode, rng = find_local_maxima(density)[0], np.random.default_rng(3)
    root = (
        density.differentiate_priors(mode.z, order=1)[0][1][:, None]
        * compute_inverse_root(mode.information)
        * (density.size**0.5 + 0.5)
    )
    for remainder in SubsampledDensity(density, mode).remainders:
        rows = remainder.summand.rows
        loadings = {
            part: rows.get_matrix(part) @ root[indices]
            for part, indices in rows.part_slices.items()
        }
        for distance in rng.uniform(1, _RADIUS, 100):
            # One direction per row, in the span of the gradients of its linear predictors.
            direction = sum(
                x * rng.normal(size=(rows.row_count, 1)) ** 3 for x in loadings.values()
            )
            direction *= distance / np.linalg.norm(direction, axis=1, keepdims=True)
            shifts = {part: np.vecdot(x, direction) for part, x in loadings.items()}
            has_positive_rate = remainder.rates > 0
            excess = remainder.compute_remainders(slice(None), shifts)[has_positive_rate] / (
                remainder.rates[has_positive_rate] * distance**3
            )
            assert excess.min() > -0.4


def test_skewed_posterior_on_many_rows_matches_closed_form():
    """With a flat prior the rate is gamma distributed, and 60 events leave its log skewed."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame(
        {"time": rng.uniform(0.5, 1.5, ROW_COUNT), "y": 1 * (np.arange(ROW_COUNT) < 60)}
    )
    model = bc.Model("y ~ 1", data, "poisson", exposure="time", priors="flat")
    (density,) = build_densities(model, has_jacobian=True)
    assert SubsampledDensity(density, find_local_maxima(density)[0]).cost < ROW_COUNT / 10

    fit, grid = model.fit(draws=25_000, random_seed=1), np.linspace(-6, -3.5, 4001)
    exact = stats.loggamma(60, loc=-np.log(data["time"].sum()))
    assert_matches_quadrature(fit, 0, grid, exact.pdf(grid))
    assert stats.skew(fit._estimate.points[:, 0]) == pytest.approx(exact.stats("s"), abs=0.035)
    assert fit.sampler == "independence"


def test_draws_are_independent_of_thread_count():
    model, draws = bc.Model("y ~ x + skewed + rare", simulate_data(), "negbinomial"), []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            draws.append(model.fit(random_seed=1)._estimate.points)
    np.testing.assert_allclose(*draws, atol=1e-8)


@pytest.mark.parametrize("stage", ["tuning", "sampling"])
def test_negative_factor_discards_subsampled_run(monkeypatch, stage):
    rng = np.random.default_rng(4)
    data = pd.DataFrame(
        {"time": rng.uniform(0.5, 1.5, ROW_COUNT), "y": 1 * (np.arange(ROW_COUNT) < 60)}
    )
    compute_remainder = Remainder.compute_remainders
    owner, name = (
        (AdaptiveProposal, "adapt_mixture")
        if stage == "tuning"
        else (IndependenceSampler, "draw_samples")
    )
    method = getattr(owner, name)

    def run_with_understated_bounds(*arguments):
        monkeypatch.setattr(Remainder, "compute_remainders", lambda *x: 1e4 * compute_remainder(*x))
        return method(*arguments)

    monkeypatch.setattr(owner, name, run_with_understated_bounds)
    fit = bc.Model("y ~ 1", data, "poisson", exposure="time", priors="flat").fit(random_seed=1)
    assert "negative factor" in fit.sampler_reason
    grid = np.linspace(-6, -3.5, 4001)
    exact = stats.loggamma(60, loc=-np.log(data["time"].sum()))
    assert_matches_quadrature(fit, 0, grid, exact.pdf(grid))
