"""Reference values from textbooks and from R."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount import classical
from tests import reference
from tests.classical.cases import fit_mle


def fit_reference(name):
    return reference.build_model(name).fit("mle")


def test_birthwt_step():
    selected = classical.step(fit_reference("birthwt_logistic"))
    assert selected.formula == "low ~ lwt + C(race) + smoke + ptl + ht + ui"
    assert selected.aic == pytest.approx(213.85, abs=0.005)


def test_birthwt_step_with_a_large_scope():
    scope = "~ .^2 + I(scale(age)^2) + I(scale(lwt)^2)"
    selected = classical.step(fit_reference("birthwt_logistic"), scope)
    assert selected.aic == pytest.approx(208.1177, abs=1e-4)
    changes = ["start", "+ age:ftv", "+ smoke:ui", "- C(race)", "+ ptl:ui"]
    assert selected.path["change"].tolist() == changes
    path = [216.72908, 209.23926, 208.61686, 208.43930, 208.11773]
    assert selected.path["aic"].tolist() == pytest.approx(path, abs=1e-4)
    assert classical.scores(selected)["accuracy"] == pytest.approx(0.7513228)
    assert any("skipped 'ht:ui'," in note for note in selected.notes)  # no mother has both


def test_birthwt_drop1():
    race = classical.drop1(fit_reference("birthwt_logistic")).loc["C(race)"]
    assert race[["statistic", "df", "p_value"]].tolist() == pytest.approx(
        [6.0284, 2, 0.049084], rel=2e-5
    )


def test_birthwt_hosmer_lemeshow():
    test = classical.hosmer_lemeshow(fit_reference("birthwt_logistic"))
    assert (test.statistic, test.df, test.p_value) == pytest.approx(
        (3.913271, 8, 0.8648624), rel=1e-5
    )


def test_hospital_step():
    selected = classical.step(fit_reference("hospital_poisson"))
    assert selected.formula == "days ~ age + illness"
    assert selected.aic == pytest.approx(143.40, abs=0.005)
    mean = selected.predict(pd.DataFrame({"age": [50], "illness": ["yes"]}))["estimate"]
    assert mean.item() == pytest.approx(2.221252, rel=1e-5)


def test_species_anova_and_goodness_of_fit():
    fit = fit_reference("species_interaction")
    table = classical.anova(fit)
    assert table["statistic"].tolist() == pytest.approx([44.673, 308.431, 16.040], abs=1e-3)
    assert table.loc["Biomass:C(pH)", ["df", "p_value"]].tolist() == pytest.approx(
        [2, 3.288e-4], rel=1e-3
    )
    test = classical.goodness_of_fit(fit)
    assert test.p_value == pytest.approx(0.5041192, rel=1e-5)
    assert test.caveat is None


@pytest.mark.parametrize(("family", "statistic"), [("poisson", 81.312), ("quasipoisson", 2.4167)])
def test_crime_interaction(family, statistic):
    data = reference.load_dataset("campus_crime")
    small = fit_mle("Violent ~ Type + Region", data, family, exposure="Enrollment")
    with pytest.warns(bc.BoundaryWarning):
        large = fit_mle("Violent ~ Type * Region", data, family, exposure="Enrollment")
    test = classical.lr_test(small, large)
    assert (test.statistic, test.df) == pytest.approx((statistic, 5), rel=1e-4)
    assert classical.drop1(large)["statistic"].to_dict() == pytest.approx(
        {"Type:Region": test.statistic}
    )
    if family == "quasipoisson":
        assert (test.estimate, test.p_value) == pytest.approx((6.729, 0.04449), rel=2e-4)


def test_crabs_dispersion_profiles_and_prediction():
    fit = fit_reference("crabs_poisson")
    test = classical.dispersion_test(fit)
    assert (test.statistic, test.estimate) == pytest.approx((5.3255, 3.154127), rel=2e-5)
    limits = classical.profile_intervals(fit).loc["main", ["lower", "upper"]]
    # R interpolates its profiles by splines, so its fifth digit is inexact.
    assert limits.loc["width"].tolist() == pytest.approx([0.108327, 0.190027], abs=1e-5)
    assert limits.loc["color[T.light]"].tolist() == pytest.approx([0.083404, 0.776433], abs=1e-4)
    mean = fit.predict(pd.DataFrame({"width": [27.5], "color": ["light"]}))["estimate"]
    assert mean.item() == pytest.approx(4.292562, rel=1e-5)


def test_possums_influence_and_goodness_of_fit():
    fit = fit_reference("possums_poisson")
    assert fit.predict(pd.DataFrame({"Bark": [10]}))["estimate"].item() == pytest.approx(1.630231)
    influence = fit.influence()
    assert influence.idxmax().to_dict() == {"leverage": 0, "cooks_distance": 2}
    assert influence.max().tolist() == pytest.approx([0.093026, 0.056037], rel=1e-4)
    test = classical.goodness_of_fit(fit)
    assert test.p_value == pytest.approx(0.1425, abs=5e-5)
    assert "means are too small" in str(test)
    assert "checks.dispersion" in test.caveat


def test_biochemists_two_part_models():
    small = fit_reference("biochemists_zip_small")
    row = pd.DataFrame([{"fem": "Men", "kid5": 0, "ment": 6}])
    pmf = small.predict_pmf(row, values=[0, 1, 2]).iloc[0]
    assert pmf.tolist() == pytest.approx([0.2775879, 0.1939403, 0.21636], rel=1e-4)
    values = [small.predict(row, kind)["estimate"].item() for kind in ("zero", "mu", "mean")]
    assert values == pytest.approx([0.190666, 2.231201, 1.805787], rel=1e-4)
    test = classical.lr_test(small, fit_reference("biochemists_zip"))
    assert test.p_value == pytest.approx(0.4041153, rel=1e-4)
    hurdle = fit_mle(small.formula, "biochemists", "hurdle_negbinomial")
    assert hurdle.predict(row)["estimate"].item() == pytest.approx(1.662943, rel=1e-4)


def test_biochemists_negbinomial():
    fit = fit_reference("biochemists_negbinomial")
    zeros = bc.checks.zeros(fit, random_seed=1)
    assert zeros.observed == 275
    assert (zeros.lower, zeros.upper) == pytest.approx((252, 303), abs=4)
    table = classical.vuong(fit, fit_reference("biochemists_zinb"))
    expected = {"raw": -2.242, "aic": -1.015, "bic": 1.940}
    assert table["statistic"].to_dict() == pytest.approx(expected, abs=0.002)
    assert table["p_value"].tolist() == pytest.approx([0.0125, 0.155, 0.0262], rel=0.01)
    assert table["favours"].tolist() == ["b", "b", "a"]
    assert table["caveat"].str.contains("zero inflation: use checks.zeros").all()


def test_nmes_robust_errors():
    fit = fit_mle(reference.CASES["nmes_negbinomial"]["formula"], "nmes1988", "poisson")
    se = classical.robust(fit).summary().loc["main", "se"]
    assert se[["hospital", "chronic"]].tolist() == pytest.approx([0.021945, 0.012908], rel=1e-4)


def test_epil_clustered_errors():
    fit = fit_mle("y ~ lbase + trt", reference.load_dataset("epil"), "poisson")
    se = classical.robust(fit, "subject").summary()["se"]
    np.testing.assert_allclose(se.iloc[1:], [0.149476, 0.195599], rtol=1e-4)
