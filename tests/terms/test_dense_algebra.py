"""The likelihood, priors and predictions of smooths, series and areas, against dense algebra."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from tests.densities import assert_gradient_matches_differences, build_densities
from tests.terms import dense_terms as dense

KERNELS = {
    "ar1(t)": dense.compute_ar1_kernel,
    "ar1(t, by=g)": partial(dense.compute_ar1_kernel, by="g"),
    "rw(t)": dense.compute_walk_kernel,
    "rw(t, by=g)": partial(dense.compute_walk_kernel, by="g"),
    "rw(t, order=2)": partial(dense.compute_walk_kernel, order=2),
    "rw(t, order=2, by=g)": partial(dense.compute_walk_kernel, order=2, by="g"),
    "icar(area)": dense.compute_area_kernel,
    "bym2(area)": dense.compute_area_kernel,
}
SPLINE_KERNELS = {
    "s(x)": dense.compute_spline_kernel,
    "s(x, period=4)": partial(dense.compute_spline_kernel, period=4),
}
# Backcasts, gaps, the last times and forecasts; an area without rows, and an island.
NEW_ROWS = pd.DataFrame(
    {"t": [-3, -1, 8, 9, 17, 19, 20, 21, 26], "g": [0, 2, 0, 1, 2, 0, 1, 1, 1], "z": 0.5}
).assign(area=dense.AREAS)


def build_fixed_columns(term, training, rows):
    columns = [np.ones(len(rows)), rows["z"]]
    if "order=2" in term:
        masks = [rows["g"] == g for g in range(3)] if "by=" in term else [1]
        columns += [mask * (rows["t"] - training["t"].mean()) for mask in masks]
    return np.column_stack(columns)


def compute_central_differences(function, point, step=1e-3):
    """Central differences, with the direction on the first axis."""
    steps = step * np.eye(len(point))
    return np.array([function(point + x) - function(point - x) for x in steps]) / (2 * step)


@pytest.mark.parametrize(
    "terms", [*([x] for x in KERNELS), ["rw(t)", "bym2(area)"]], ids=" + ".join
)
def test_mle_and_predictions_match_dense_laplace_approximation(terms):
    data = dense.simulate_data(108)
    fit = dense.build_model(f"y ~ z + {' + '.join(terms)}", data=data).fit("mle")
    rows = pd.concat([data, NEW_ROWS], ignore_index=True)
    fixed, parameters = build_fixed_columns(terms[0], data, rows), fit.coef("group")
    links = list(map(dense.get_link, parameters.index))

    def compute_laplace(point):
        coefficients, unbounded = np.split(point, [fixed.shape[1]])
        values = pd.Series(
            [f(x) for (_, f), x in zip(links, unbounded, strict=True)], parameters.index
        )
        kernel = sum(
            KERNELS[x](data, rows, *values.filter(like=x.partition("(")[0])) for x in terms
        )
        return dense.compute_laplace(data["y"].to_numpy(), fixed @ coefficients, kernel)

    point = np.r_[fit.coef(), [f(x) for (f, _), x in zip(links, parameters, strict=True)]]
    loglik, eta, variances = compute_laplace(point)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    compute_gradient = partial(compute_central_differences, lambda x: compute_laplace(x)[0])
    covariance = np.linalg.inv(-compute_central_differences(compute_gradient, point))
    se = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(compute_gradient(point) * se, 0, atol=2e-3)
    np.testing.assert_allclose(fit.summary().loc["main", "se"], se[: fixed.shape[1]], rtol=2e-3)

    slopes = compute_central_differences(lambda x: compute_laplace(x)[1], point)
    margins = stats.norm.ppf(0.975) * np.sqrt(
        variances + np.vecdot(slopes.T @ covariance, slopes.T)
    )
    table = fit.predict(rows, kind="link")
    np.testing.assert_allclose(table["estimate"], eta, atol=1e-4)
    np.testing.assert_allclose(table["upper"] - table["estimate"], margins, rtol=2e-3)


@pytest.mark.parametrize("term", [*KERNELS, *SPLINE_KERNELS])
def test_prior_draws_have_the_stated_covariance(term):
    data = dense.simulate_data(54)
    if term in SPLINE_KERNELS:  # a knot at every value
        data["x"] = data["x"] if term == "s(x)" else np.arange(54) % 8 / 2
    label = term.partition(",")[0].removesuffix(")") + ")"
    values = {f"sd({label})": 2.0}
    values |= {"ar1": {"rho(ar1(t))": 0.6}, "bym2": {"mixing(bym2(area))": 0.7}}.get(
        term.partition("(")[0], {}
    )
    priors = {k: bc.Prior("Uniform", lower=x - 1e-6, upper=x + 1e-6) for k, x in values.items()}
    prior = dense.build_model(f"y ~ {term}", data=data, priors=priors).sample_prior(1000, 1)
    model, points = prior._specification, prior._estimate.points.copy()
    points[:, model.layout.part_slices["main"]] = 0.0
    if term in KERNELS:
        data = pd.concat([data, NEW_ROWS], ignore_index=True)
    new = model.read_new_rows(data, "fitted")
    points = prior._estimate.append_new_levels(points, new.new_levels, np.random.default_rng(2))
    effects = new.rows.compute_predictors(points).main
    if term == "s(x)":
        np.testing.assert_allclose(effects.sum(axis=1), 0, atol=1e-8)
        effects -= np.polynomial.polynomial.polyval(
            data["x"].to_numpy(), np.polyfit(data["x"], effects.T, 1)[::-1]
        )
    expected = (KERNELS | SPLINE_KERNELS)[term](data[:54], data, *values.values())
    sds = np.sqrt(expected.diagonal())
    errors = (effects.T @ effects / len(effects) - expected) / np.outer(sds, sds)
    assert np.abs(errors).max() < 4 * np.sqrt(2 / len(effects))


@pytest.mark.parametrize(
    "term",
    [*list(KERNELS)[1::2], "icar(area)", "s(x, by=f)", "s(t, period=6)", "te(x, z, k=3)"],
)
@pytest.mark.parametrize(
    ("formula", "family", "dispersion"),
    [
        ("y ~ {} + (1 + z | g)", "negbinomial", None),
        ("y ~ z + (1 | g) | {}", "zero_inflated_poisson", None),
        ("y ~ s(z, k=4)", "negbinomial", "~ {}"),
    ],
    ids=["main", "zero", "dispersion"],
)
def test_gradient_matches_finite_differences(term, formula, family, dispersion):
    options = {"dispersion": dispersion and dispersion.format(term)}
    model = dense.build_model(formula.format(term), family, **options)
    (density,), rng = build_densities(model, has_jacobian=True), np.random.default_rng(1)
    z = density.start + 0.2 * rng.normal(size=density.size)
    assert_gradient_matches_differences(density, z, atol=2e-4)
