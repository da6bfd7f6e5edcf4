"""Revision of the formula, on data simulated with a known missing term and on Seatbelts."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.analysis import pipeline, term_search
from bayescount.analysis.problem import build_problem
from bayescount.specification.definition import Roles
from benchmarks.revision import simulate_data
from tests.reference import load_dataset

FORMULA = "y ~ x + treated"
CURVED = simulate_data("counts", "curve", seed=0, row_count=250)
GROUP_EFFECTS = np.linspace(-0.8, 0.8, 25)[CURVED["g"]]


def simulate_counts(log_mean):
    return CURVED.assign(y=np.random.default_rng(1).poisson(np.exp(log_mean)))


CLUSTERED = simulate_counts(3 + 0.5 * CURVED["x"] + 0.4 * CURVED["treated"] + GROUP_EFFECTS)


def analyze_poisson(formula, data, **options):
    return bc.analyze(formula, data, families=["poisson"], random_seed=1, **options)


def simulate_areas(side=8):
    """Simulate one count for each cell of a grid whose log mean is a smooth surface."""
    rng, cells = np.random.default_rng(1), np.arange(side**2)
    rows, columns = np.divmod(cells, side)
    x = rng.normal(size=len(cells))
    y = rng.poisson(np.exp(2 + 0.2 * x + 0.6 * np.sin(rows / 1.5) + 0.6 * np.cos(columns / 1.5)))
    graph = {
        cell: [cell + 1] * int(column < side - 1) + [cell + side] * int(row < side - 1)
        for cell, row, column in zip(cells, rows, columns, strict=True)
    }
    return pd.DataFrame({"y": y, "x": x, "area": cells}).sample(frac=1, random_state=1), graph


@pytest.fixture(scope="module")
def clustered_analysis():
    return bc.analyze(FORMULA, CLUSTERED, time="t", groups="g", random_seed=1)


def test_revision_adds_group_intercept_and_chooses_family_again(clustered_analysis):
    analysis, revision = clustered_analysis, clustered_analysis.revision
    assert (analysis.formula, analysis.fit.formula, analysis.adequate) == (FORMULA, FORMULA, False)
    assert "negbinomial" in analysis.recommended  # the clustering looks like overdispersion
    assert analysis.checks[analysis.recommended].loc["clustering", "passed"] is False
    assert revision.formula == "y ~ x + treated + (1 | g)"
    assert (revision.recommended, revision.adequate, revision.revision) == ("poisson", True, None)
    assert list(revision.fits) == ["poisson"]  # the modes rule out the others


def test_revision_equals_direct_fit(clustered_analysis):
    revision = clustered_analysis.revision
    fit = bc.Model(revision.formula, CLUSTERED, revision.recommended).fit(random_seed=1)
    pd.testing.assert_frame_equal(revision.fit.summary(), fit.summary())


def test_effect_changes_equal_exponentiated_coefficients(clustered_analysis):
    # Under a log link, the ratio of average predictions is exp(slope) in every draw.
    row, widths = clustered_analysis.effect_changes.loc["treated: 1 / 0"], []
    fits = {"original": clustered_analysis.fit, "revised": clustered_analysis.revision.fit}
    for name, fit in fits.items():
        slope = fit.summary().loc[("main", "treated"), ["estimate", "lower", "upper"]].astype(float)
        np.testing.assert_allclose(row[name][slope.index], np.exp(slope), rtol=1e-4)
        widths.append(slope["upper"] - slope["lower"])
    assert row["revised", "width_ratio"] == pytest.approx(widths[1] / widths[0], rel=1e-3)


def test_printout_and_methods_lead_with_revision(clustered_analysis):
    text = repr(clustered_analysis)
    assert text.startswith("Revise the formula with (1 | g), and use the poisson model")
    assert text.index("treated: 1 / 0") < text.index("The formula as you gave it")
    for output in (text, clustered_analysis._repr_html_(), clustered_analysis.methods):
        assert "chosen from the data" in " ".join(output.split())
    assert "Poisson regression with a log link (y ~ x + treated + (1 | g))" in (
        clustered_analysis.methods
    )
    assert "We first fitted y ~ x + treated by" in clustered_analysis.methods


def test_true_model_is_left_alone():
    data = simulate_data("binary", "none", seed=0)
    analysis = bc.analyze(FORMULA, data, time="t", groups=["g"], random_seed=1)
    assert (analysis.adequate, analysis.revision, analysis.effect_changes) == (True, None, None)
    passed = analysis.checks["binomial"]["passed"]
    assert passed[["linearity", "autocorrelation", "clustering"]].tolist() == [True] * 3


@pytest.mark.slow
def test_several_terms_are_added_in_rounds(monkeypatch):
    data = simulate_counts(1 + np.cos(1.5 * CURVED["x"]) + GROUP_EFFECTS)
    revision = analyze_poisson(FORMULA, data, groups="g").revision
    assert (revision.formula, revision.adequate) == ("y ~ s(x) + treated + (1 | g)", True)
    monkeypatch.setattr(term_search, "MAX_ADDED_TERMS", 1)
    revision = analyze_poisson(FORMULA, data, groups="g").revision
    assert ("s(x)" in revision.formula) != ("(1 | g)" in revision.formula)
    assert not revision.adequate


def test_revise_false_only_reports_the_failure():
    analysis = analyze_poisson(FORMULA, CURVED, revise=False)
    assert (analysis.adequate, analysis.revision) == (False, None)
    assert "Try the formula y ~ s(x) + treated." in " ".join(analysis.reasons)


def test_revision_that_predicts_worse_is_not_offered(monkeypatch):
    def search_terms(problem, candidate, seed):
        # Removing x stands for a revision that does harm.
        revised = problem.replace_formula("y ~ treated + (1 | g)")
        return revised, candidate.check_results.suggestions[:1], []

    monkeypatch.setattr(pipeline, "search_terms", search_terms)
    analysis = analyze_poisson(FORMULA, simulate_counts(CURVED["x"] + GROUP_EFFECTS), groups="g")
    assert (analysis.adequate, analysis.revision) == (False, None)
    assert "Adding (1 | g) was tried, but it does not predict better" in " ".join(analysis.reasons)


def test_term_that_cannot_be_built_is_reported():
    data = simulate_data("counts", "series", seed=0, row_count=250)
    analysis = analyze_poisson(FORMULA, data.assign(t=data["t"] * 10**6), time="t")
    assert (analysis.adequate, analysis.revision) == (False, None)
    assert "ar1(t) could not be added." in " ".join(analysis.reasons)


def test_prior_of_replaced_term_is_reported():
    priors = {"x": bc.Prior("Normal", mu=0, sigma=1), "treated": bc.Prior("Laplace", mu=0, b=1)}
    with pytest.warns(bc.DataWarning, match="The prior for main: x is not used"):
        revision = analyze_poisson(FORMULA, CURVED, priors=priors).revision
    assert revision.formula == "y ~ s(x) + treated"
    assert "Laplace(mu=0, b=1) for treated" in revision.methods


def test_revised_problem_keeps_zero_part_and_rows():
    data = CURVED.assign(z=np.where(CURVED.index < 5, np.nan, CURVED["t"]))
    problem = build_problem("y ~ x | z", data, roles=Roles()).replace_formula("y ~ s(x)")
    assert problem.build_specification("hurdle_poisson").formula == "y ~ s(x) | z"
    assert problem.build_specification("poisson").nobs == 245


def test_graph_gives_spatial_term():
    data, graph = simulate_areas()
    analysis = bc.analyze("y ~ x", data, graphs={"area": graph}, random_seed=1)
    assert analysis.checks[analysis.recommended].loc["spatial correlation", "passed"] is False
    assert analysis.revision.formula == "y ~ x + bym2(area)"
    assert "bym2(area) is a BYM2 spatial effect" in analysis.methods


@pytest.mark.slow
def test_each_group_gets_its_own_series():
    series = [simulate_data("counts", "series", seed, row_count=100) for seed in range(4)]
    data = pd.concat([x.assign(g=index) for index, x in enumerate(series)], ignore_index=True)
    revision = analyze_poisson(FORMULA, data, time="t", groups="g").revision
    assert revision.formula == "y ~ x + treated + ar1(t, by=g)"


def test_seatbelts_without_time_names_the_argument():
    analysis = bc.analyze("DriversKilled ~ law", load_dataset("seatbelts"), random_seed=1)
    assert (analysis.adequate, analysis.revision) == (False, None)
    text = " ".join(repr(analysis).split())
    assert "fails no check" not in text
    assert "analyze again with time='t'" in text
    assert "The model failed on autocorrelation." in analysis.methods


def test_seatbelts_with_time_widens_the_effect_of_the_law():
    analysis = bc.analyze(
        "DriversKilled ~ law + PetrolPrice", load_dataset("seatbelts"), time="t", random_seed=1
    )
    assert analysis.revision.formula == "DriversKilled ~ law + PetrolPrice + ar1(t)"
    law = analysis.effect_changes.loc["law: 1 / 0"]
    # The law's standard error is 0.0764 in glmmTMB's AR(1) model, and 0.0451 in MASS::glm.nb.
    assert law["revised", "width_ratio"] == pytest.approx(0.0764 / 0.0451, rel=0.25)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"time": "tt"}, bc.BayescountError, "'tt'"),
        ({"time": ["t"]}, bc.ArgumentError, "time must be the name of a column"),
        ({"time": "label"}, bc.DataError, "'label' in time holds labels"),
        ({"time": "constant"}, bc.DataError, "'constant' in time has one value"),
        ({"time": "incomplete"}, bc.DataError, "'incomplete' has missing values"),
        ({"groups": "y"}, bc.ArgumentError, "groups names the response 'y'"),
        ({"groups": "t"}, bc.DataError, "'t' in groups has 250 label"),
        ({"groups": CURVED["g"]}, bc.ArgumentError, "list of names, not a Series"),
        ({"graphs": {"g": {0: [1]}}}, bc.DataError, "'g' has a label that is not in its graph"),
    ],
)
def test_invalid_columns_raise_before_sampling(options, error, message, monkeypatch):
    monkeypatch.delattr(pipeline, "FamilySearch")
    data = CURVED.assign(label="a", constant=1, incomplete=CURVED["t"].mask(CURVED["t"] == 3))
    with pytest.raises(error, match=message):
        bc.analyze(FORMULA, data, **options)
