"""Separation is reported if and only if the design has it."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special

import bayescount as bc
from bayescount.families import FAMILIES
from bayescount.optimization import separation


def simulate_arms(seed=0, group_count=8):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(group_count), 30)
    mu = np.exp(1 + rng.normal(0, 0.8, group_count)[g])
    y = rng.poisson(rng.gamma(3, mu / 3)) * (rng.random(len(g)) > 0.2)
    return pd.DataFrame({"g": g, "arm": np.resize(["control", "treated"], len(g)), "y": y})


def collect_boundary_notes(*args, **kwargs):
    with pytest.warns(bc.BoundaryWarning):
        return " ".join(bc.Model(*args, **kwargs).fit("mle").notes)


def compute_cone_dimension(matrix, signs):
    """Compute the dimension of the separating cone by solving one linear program per row."""
    signed, equalities = (matrix * signs[:, None])[signs != 0], matrix[signs == 0]
    constraints = (-signed, np.zeros(len(signed)), equalities, np.zeros(len(equalities)))
    is_overlapping = [optimize.linprog(-x, *constraints, (-1, 1)).fun > -1e-7 for x in signed]
    overlapping = np.vstack([equalities, signed[is_overlapping], 0 * matrix[:1]])
    return linalg.null_space(overlapping).shape[1] - linalg.null_space(matrix).shape[1]


@pytest.mark.parametrize("sample_size", [2, 1000])
def test_cone_dimension_equals_row_by_row_programs(monkeypatch, sample_size):
    monkeypatch.setattr(separation, "_MIN_SAMPLE_SIZE", sample_size)
    monkeypatch.setattr(separation, "_ROWS_PER_COLUMN", 0)
    rng, dimensions = np.random.default_rng(0), set()
    for case in range(40):
        matrix = np.c_[np.ones(16), rng.integers(-2, 3, (16, 2)), rng.random((16, 2)) < 0.2]
        signs = np.where(matrix[:, 1] + rng.normal(0, 1 + case % 3, 16) > 0, 1, -1)
        signs[: case % 4] = 0
        dimensions.add(expected := compute_cone_dimension(matrix, signs))
        assert separation.find_separating_directions(matrix, signs).shape[1] == expected
    assert len(dimensions) > 3


def test_one_overlapping_row_among_many_prevents_separation():
    x = np.linspace(-1, 1, 50_000)
    matrix, signs = np.c_[np.ones(len(x)), x], np.where(x > 0, 1, -1)
    assert separation.find_separating_directions(matrix, signs).shape[1] == 2
    signs[25_002] = -1
    assert separation.find_separating_directions(matrix, signs).shape[1] == 0


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_ordinary_fit_solves_no_linear_program(monkeypatch, family):
    monkeypatch.delattr(separation, "_solve_linear_program")
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=["a", "b", "c"])
    data["y"] = rng.binomial(1, special.expit(2 * data["a"] - 3))
    assert bc.Model("y ~ a + b + c", data, family).fit("mle").notes == []


@pytest.mark.parametrize("name", FAMILIES)
def test_level_at_minimum_response_is_reported_in_every_family(name):
    family, data = FAMILIES[name], simulate_arms()
    is_treated, is_hurdle = data["arm"] == "treated", name.startswith("hurdle")
    min_response = np.minimum(data["y"], 1) if is_hurdle else family.min_count
    data = data.assign(y=np.where(is_treated, min_response, data["y"] + family.min_count), n=40)
    options = {"trials": "n"} if family.has_trials else {}
    notes = collect_boundary_notes("y ~ arm", data, name, **options)
    assert "Separation in the main part" in notes
    assert "'arm[T.treated]'" in notes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("family", "treated_response", "part"),
    [("poisson", 0, "main"), ("negbinomial", 0, "main"), ("binomial", 40, "main")],
)
def test_separation_is_reported_with_group_term(family, treated_response, part, seed):
    data = simulate_arms(seed).assign(n=40)
    data["y"] = np.where(data["arm"] == "treated", treated_response, data["y"].clip(upper=40))
    options = {"trials": "n"} if family == "binomial" else {}
    notes = collect_boundary_notes("y ~ arm + (1 | g)", data, family, **options)
    assert f"Separation in the {part} part" in notes
    assert "values of 'arm[T.treated]'," in notes


@pytest.mark.parametrize("family", ["hurdle_poisson", "zero_inflated_poisson"])
def test_level_without_zeros_is_reported_in_zero_part(family):
    data = simulate_arms()
    data["y"] += data["arm"] == "treated"
    notes = collect_boundary_notes("y ~ arm + (1 | g) | arm", data, family)
    assert "zero part" in notes
    assert "'arm[T.treated]'" in notes


@pytest.mark.parametrize("log_sd", [3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_overlapping_classes_with_heavy_tailed_predictor_are_not_separated(seed, log_sd):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, log_sd, 2000)
    is_event = rng.binomial(1, special.expit(0.5 * x - 1))
    counts = rng.negative_binomial(3, 0.3, 2000) * (1 - is_event)
    decay = rng.negative_binomial(3, 3 / (3 + np.exp(2 - 0.5 * x)))
    data = pd.DataFrame({"x": x, "event": is_event, "count": counts, "decay": decay})
    for formula, family, part, expected in [
        ("event ~ x", "binomial", "main", 0.5),
        ("count ~ 1 | x", "zero_inflated_negbinomial", "zero", 0.5),
        ("decay ~ x", "negbinomial", "main", -0.5),
        ("I(decay + 1) ~ x", "truncated_negbinomial", "main", None),
    ]:
        for method in ("mle", "map"):
            fit = bc.Model(formula, data, family).fit(method)
            assert fit.notes == []
            estimate, se = fit.summary().loc[(part, "x"), ["estimate", "se"]]
            assert expected is None or abs(estimate - expected) < 4 * se


def test_flat_prior_posterior_raises_only_under_separation():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 2000)
    data = pd.DataFrame({"x": x, "y": rng.binomial(1, special.expit(0.5 * x - 1))})
    assert bc.Model("y ~ x", data, "binomial", priors="flat").fit(random_seed=1).notes == []

    data = simulate_arms()
    data["y"] *= data["arm"] == "control"
    priors = {"Intercept": bc.Prior("Flat"), "arm": bc.Prior("Flat")}
    model = bc.Model("y ~ arm + (1 | g)", data, "poisson", priors=priors)
    with pytest.raises(bc.FitError, match=r"arm\[T.treated\].*improper"):
        model.fit(random_seed=1)


@pytest.mark.parametrize("seed", range(4))
def test_separation_is_reported_with_zero_group_variance(seed):
    data = simulate_arms()
    data["y"] = np.random.default_rng(seed).poisson(3, len(data)) * (data["arm"] == "control")
    assert "values of 'arm[T.treated]'," in collect_boundary_notes(
        "y ~ arm + (1 | g)", data, "poisson"
    )
