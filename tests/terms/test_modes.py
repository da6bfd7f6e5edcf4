"""The Laplace fit of grouped models: agreement with glmmTMB, and internal consistency."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from tests import reference
from tests.densities import assert_gradient_matches_differences, build_densities


@pytest.mark.parametrize("name", [*reference.get_case_names("groups"), "quine_dispersion_formula"])
def test_mle_matches_glmmtmb(name):
    fit = reference.build_model(name).fit("mle")
    reference.assert_matches_r(fit, name)
    for factor, expected in reference.CASES[name]["expected"].get("group_sd", {}).items():
        actual = fit.coef("group").filter(regex=rf"^sd\(.* \| {factor}\)")
        np.testing.assert_allclose(actual, expected, rtol=0.005)


def simulate_random_slopes(seed=0, group_count=200, group_size=15):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(group_count), group_size)
    x, h = rng.normal(size=len(g)), rng.integers(12, size=len(g))
    effects = rng.multivariate_normal([0, 0], [[0.64, 0.16], [0.16, 0.16]], group_count)
    mu = np.exp(1 + 0.3 * x + effects[g, 0] + effects[g, 1] * x)
    return pd.DataFrame({"y": rng.poisson(mu), "x": x, "g": g, "h": h, "block": g // 10})


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (1 + x + I(x^2) | g)", "poisson"),
        ("y ~ x + (1 + x | g) + (1 | h)", "negbinomial"),
        ("y ~ x + (1 | block/g) | x + (1 | g)", "zero_inflated_negbinomial"),
    ],
)
@pytest.mark.parametrize("jacobian", [False, True])
def test_laplace_gradient_matches_finite_differences(formula, family, jacobian):
    model = bc.Model(formula, simulate_random_slopes(group_count=30), family)
    (density,) = build_densities(model, has_jacobian=jacobian)
    z = density.start + 0.2 * np.random.default_rng(1).normal(size=density.size)
    assert_gradient_matches_differences(density, z)


def test_group_sds_and_correlation_are_recovered():
    table = (
        bc.Model("y ~ x + (1 + x | g)", simulate_random_slopes(), "poisson")
        .fit("mle")
        .summary()
        .loc["group"]
    )
    true_values = {"sd(Intercept | g)": 0.8, "sd(x | g)": 0.4, "cor(Intercept, x | g)": 0.5}
    assert table.index.tolist() == list(true_values)
    assert (abs(table["estimate"] - pd.Series(true_values)) < 3 * table["se"]).all()


def test_dispersion_terms_are_recovered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    theta = np.exp(0.5 + 0.7 * x)
    data = pd.DataFrame({"x": x, "y": rng.negative_binomial(theta, theta / (theta + 6))})
    model = bc.Model("y ~ 1", data, "negbinomial", dispersion="~ x")
    for fit in (model.fit("mle"), model.fit(random_seed=1)):
        table = fit.summary().loc["dispersion"]
        assert (abs(table["estimate"] - [0.5, 0.7]) < 3 * table["se"]).all()


def test_zero_group_variance_warns_and_gives_ungrouped_fit():
    data = pd.DataFrame({"y": [1, 2, 3, 4] * 6, "g": np.repeat(list("abcdef"), 4)})
    with pytest.warns(bc.BoundaryWarning, match=r"boundary in 'sd\(Intercept \| g\)'"):
        fit = bc.Model("y ~ (1 | g)", data, "poisson").fit("mle")
    ungrouped = bc.Model("y ~ 1", data, "poisson").fit("mle")
    assert fit.loglik == pytest.approx(ungrouped.loglik, abs=1e-6)
    np.testing.assert_allclose(
        fit.summary().loc["main"], ungrouped.summary().loc["main"], rtol=1e-3
    )


def test_nesting_equals_interaction():
    data = simulate_random_slopes(group_count=60).assign(within=lambda d: d["g"] % 10)
    data["y"] += data["block"] ** 2 // 3
    nested = bc.Model("y ~ x + (1 | block/within)", data, "poisson").fit("mle")
    explicit = bc.Model("y ~ x + (1 | block) + (1 | g)", data, "poisson").fit("mle")
    assert nested.coef("group").index[1] == "sd(Intercept | block:within)"
    np.testing.assert_allclose(nested.summary(), explicit.summary(), rtol=1e-3, atol=1e-6)


def test_frequencies_equal_repeated_rows():
    data = simulate_random_slopes(group_count=20).assign(n=lambda d: 1 + d["h"] % 3)
    weighted = bc.Model("y ~ x + (1 + x | g)", data, "poisson", frequency="n").fit("map")
    repeated = bc.Model("y ~ x + (1 + x | g)", data.loc[data.index.repeat(data["n"])], "poisson")
    np.testing.assert_allclose(weighted.summary(), repeated.fit("map").summary(), rtol=1e-3)


def test_default_priors_are_invariant_to_slope_scale_and_origin():
    data = simulate_random_slopes(group_count=20).assign(year=lambda d: 2010 + 10 * d["x"])
    original = bc.Model("y ~ x + (1 + x | g)", data, "poisson").fit("map")
    transformed = bc.Model("y ~ year + (1 + year | g)", data, "poisson").fit("map")
    assert 10 * transformed.coef("group").iloc[1] == pytest.approx(
        original.coef("group").iloc[1], rel=1e-4
    )
    np.testing.assert_allclose(transformed.predict(), original.predict(), rtol=1e-3)


def test_only_hurdle_copies_group_terms_to_zero_part():
    data = simulate_random_slopes(group_count=20)
    hurdle, inflated = (
        bc.Model("y ~ x + (1 | g)", data, f"{kind}_poisson")._specification.layout.names["group"]
        for kind in ("hurdle", "zero_inflated")
    )
    assert hurdle == ["sd(Intercept | g)", "zero: sd(Intercept | g)"]
    assert inflated == ["sd(Intercept | g)"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x * (1 | g)", "Add each on its own"),
        ("y ~ x - (1 | g)", "Add each on its own"),
        ("y ~ (x + (1 | g) + h):x", "Add each on its own"),
        ("y ~ (1 | g | h)", "Add each on its own"),
        ("y ~ (1 | 1)", "Add each on its own"),
        ("y ~ (0 | g)", "nothing that varies"),
        ("y ~ (1 | g) + (x | g)", "Two terms both have"),
        ("y ~ (1 | one)", "only one level"),
        ("y ~ (1 | site)", "no column 'site'"),
    ],
)
def test_invalid_group_term_raises(formula, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model(formula, simulate_random_slopes(group_count=4).assign(one=1), "poisson")


@pytest.mark.parametrize(
    ("family", "dispersion", "message"),
    [
        ("poisson", "~ x", "no dispersion parameter.*negbinomial"),
        ("negbinomial", "x", "after a ~"),
        ("negbinomial", "~ (1 | g)", "no group terms"),
    ],
)
def test_invalid_dispersion_formula_raises(family, dispersion, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model("y ~ x", simulate_random_slopes(group_count=4), family, dispersion=dispersion)


@pytest.mark.parametrize("term", ["(1 | block/subject)", "(1 | block) + (1 | subject)"])
def test_zero_variance_preserves_other_standard_errors(term):
    data = bc.datasets.load("epil").assign(block=lambda d: d["subject"] % 6)
    with pytest.warns(bc.BoundaryWarning) as caught:
        table = bc.Model(f"y ~ trt + {term}", data, "poisson").fit("mle").summary()
    assert "Separation" not in str(caught[0].message)
    reduced = bc.Model("y ~ trt + (1 | subject)", data, "poisson").fit("mle").summary()
    np.testing.assert_allclose(table["se"].iloc[[0, 1, 3]], reduced["se"], rtol=1e-3)


def test_infinite_theta_gives_poisson_standard_errors():
    data = simulate_random_slopes(group_count=30)
    data["y"] = np.round(np.exp(1.5 + 0.3 * data["x"] + np.sin(data["g"])))
    with pytest.warns(bc.BoundaryWarning, match="^theta is at the Poisson boundary"):
        table = bc.Model("y ~ x + (1 | g)", data, "negbinomial").fit("mle").summary()
    poisson = bc.Model("y ~ x + (1 | g)", data, "poisson").fit("mle").summary()
    np.testing.assert_allclose(table["se"].iloc[[0, 1, 3]], poisson["se"], rtol=1e-3)


def test_perfect_correlation_warns_and_gives_stable_standard_errors():
    data = simulate_random_slopes(group_count=30)
    data["y"] = np.round(np.exp(2 + 0.3 * data["x"] + np.sin(data["g"]) * (1 + data["x"] / 3)))
    tables = []
    for frame in (data, data.assign(g=-data["g"]).iloc[::-1]):
        with pytest.warns(bc.BoundaryWarning, match=r"^The group spread .* 'cor\(Intercept, x"):
            tables.append(bc.Model("y ~ x + (1 + x | g)", frame, "poisson").fit("mle").summary())
    np.testing.assert_allclose(tables[0]["se"].iloc[:4], tables[1]["se"].iloc[:4], rtol=1e-2)
    sds = tables[0]["estimate"].iloc[2:4].to_numpy()
    np.testing.assert_allclose(tables[0]["se"].iloc[:2], sds / np.sqrt(30), rtol=0.15)


def test_vague_prior_on_one_sd_keeps_other_priors_centered():
    data = simulate_random_slopes(group_count=20).assign(year=lambda d: 2010 + 3 * d["x"])
    default, custom = (
        bc.Model("y ~ year + (year | g)", data, "poisson", priors=priors).fit("map").summary()
        for priors in (None, {"sd(year | g)": bc.Prior("HalfNormal")})
    )
    np.testing.assert_allclose(
        custom[["estimate", "se"]].iloc[[1, 3]], default[["estimate", "se"]].iloc[[1, 3]], rtol=0.05
    )


def test_large_uint64_group_labels_remain_distinct():
    data = simulate_random_slopes(group_count=8).assign(
        g=lambda d: d["g"].astype("uint64") + np.uint64(2**63)
    )
    assert len(bc.Model("y ~ (1 | g)", data, "poisson").fit("mle").group_effects()) == 8


def test_outlying_predictor_has_the_errors_of_its_limit():
    """As one x grows, that row alone determines the slope, and the others fit as if without it."""
    data = reference.load_dataset("epil").astype({"age": float})
    expected = bc.Model("y ~ trt + (1 | subject)", data.drop(3), "poisson").fit("mle")
    data.loc[3, "age"] = 1e9
    fit = bc.Model("y ~ trt + age + (1 | subject)", data, "poisson").fit("mle")
    actual = fit.summary().drop(("main", "age"))
    np.testing.assert_allclose(
        actual[["estimate", "se"]], expected.summary()[["estimate", "se"]], rtol=2e-3
    )
    np.testing.assert_allclose(fit.group_effects()["se"], expected.group_effects()["se"], rtol=0.02)
    np.testing.assert_allclose(fit.predict().drop(3), expected.predict(), rtol=0.02)


@pytest.mark.parametrize("scale", [1e5, 1e7])
def test_errors_with_huge_counts_are_those_of_the_normal_limit(scale):
    """Each level's rate is then known, so the fit is a linear regression of the log rates."""
    data = reference.load_dataset("epil").assign(y=lambda frame: (frame["y"] + 1) * scale)
    fit = bc.Model("y ~ lbase + (1 | subject)", data, "poisson").fit("mle")
    means = data.groupby("subject")[["y", "lbase"]].mean()
    design = np.column_stack([np.ones(len(means)), means["lbase"]])
    coefficients, (squares,), *_ = np.linalg.lstsq(design, np.log(means["y"]))
    errors = np.sqrt(squares / len(means) * np.linalg.inv(design.T @ design).diagonal())
    np.testing.assert_allclose(fit.coef(), coefficients, rtol=1e-4)
    np.testing.assert_allclose(fit.summary().loc["main", "se"], errors, rtol=2e-3)
