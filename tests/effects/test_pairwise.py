"""Pairwise comparisons, against multcomp, emmeans and the studentised range."""

import numpy as np
import pytest
from scipy import stats

import bayescount as bc
from bayescount.effects.simultaneous import MaxTDistribution
from tests import reference

QUINE = bc.datasets.load("quine")


def test_tukey_contrasts_match_multcomp():
    fit = reference.build_model("crime_exposure").fit("mle")
    table = bc.effects.pairwise(fit, "Region")
    row = table.loc["W - NE"]
    assert (row["estimate"], row["se"]) == pytest.approx((-0.50785, 0.16581), abs=1e-5)
    for pair, p_value in {"W - NE": 0.0262, "SW - C": 0.0704, "W - SE": 0.0038}.items():
        assert table.loc[pair, "p_value"] == pytest.approx(p_value, abs=0.002)
    assert (row["upper"] - row["estimate"]) / row["se"] == pytest.approx(2.8402, abs=0.002)
    assert table.equals(bc.effects.pairwise(fit, "Region"))


def test_comparisons_within_another_factor_match_emmeans():
    # contrast(emmeans(m, ~ Age | Eth, df = m$df.residual), "revpairwise", adjust = "mvt")
    fit = bc.Model("Days ~ Age * Eth + Sex", QUINE, "quasipoisson").fit("mle")
    table = bc.effects.pairwise(fit, "Age", by="Eth")
    for key, (estimate, se, p_value) in {
        ("A", "F2 - F0"): (0.83350986, 0.29482280, 0.0264),
        ("N", "F1 - F0"): (-0.78214620, 0.35187942, 0.1216),
        ("N", "F3 - F1"): (1.00082443, 0.32294015, 0.0125),
    }.items():
        assert table.loc[key, ["estimate", "se"]].tolist() == pytest.approx([estimate, se], 1e-4)
        assert table.loc[key, "p_value"] == pytest.approx(p_value, abs=0.001)


@pytest.mark.parametrize(("levels", "df"), [(3, 5), (6, np.inf), (20, 40), (40, np.inf)])
def test_equal_groups_match_studentized_range(levels, df):
    earlier, later = np.triu_indices(levels, 1)
    slopes = np.eye(levels)[:, later] - np.eye(levels)[:, earlier]
    max_t = MaxTDistribution.from_slopes(slopes, levels - 1, df)
    exact = stats.studentized_range(levels, df)
    t = np.array([0.5, 2.0, 3.0, 4.0, 5.0])
    np.testing.assert_allclose(max_t.compute_p_value(t), exact.sf(t * np.sqrt(2)), atol=0.002)
    assert max_t.compute_critical_value(0.95) == pytest.approx(
        exact.ppf(0.95) / np.sqrt(2), rel=0.002
    )


@pytest.mark.parametrize("method", ["mle", "posterior"])
@pytest.mark.parametrize(("kind", "part"), [("mu", "main"), ("zero", "zero")])
def test_contrast_with_baseline_equals_coefficient(method, kind, part):
    fit = bc.Model("Days ~ Age + Eth", QUINE, "hurdle_poisson").fit(method, random_seed=1)
    for exponentiate in (False, True):
        table = bc.effects.pairwise(fit, "Age", None, exponentiate, kind=kind, adjust="none")
        expected = fit.summary(exponentiate=exponentiate).loc[(part, "Age[T.F2]")]
        np.testing.assert_allclose(table.loc["F2 - F0"], expected[table.columns], rtol=1e-5)


def test_the_overall_mean_agrees_with_the_average_effect():
    fit = bc.Model("Days ~ Eth * Sex | Eth", QUINE, "hurdle_poisson").fit("mle")
    table = bc.effects.pairwise(fit, "Eth", exponentiate=True, kind="mean")
    np.testing.assert_allclose(table.iloc[:, :3], bc.effects.average(fit, "Eth"))


def test_levels_that_the_formula_merges_are_not_tested():
    fit = bc.Model("Days ~ I(Age == 'F3')", QUINE, "poisson").fit("mle")
    p_values = bc.effects.pairwise(fit, "Age")["p_value"]
    assert np.isnan(p_values["F1 - F0"])
    assert p_values["F3 - F0"] == pytest.approx(fit.summary()["p_value"].iloc[1], rel=1e-4)


def test_numeric_variable_and_probit_ratio_raise_argument_error():
    fit = reference.build_model("birthwt_probit").fit("mle")
    with pytest.raises(bc.ArgumentError, match="is a number"):
        bc.effects.pairwise(fit, "age")
    with pytest.raises(bc.ArgumentError, match="not a ratio"):
        bc.effects.pairwise(fit, "race", exponentiate=True)


@pytest.mark.parametrize(
    ("term", "variable", "labels"),
    [
        ("cut(age, c(0, 20, 30, 45))", "age", ["(0,20]", "(20,30]", "(30,45]"]),
        ("factor(race, labels=c('w', 'b', 'o'))", "race", ["w", "b", "o"]),
    ],
)
def test_recoded_column_has_the_levels_of_its_factor(term, variable, labels):
    fit = bc.Model(f"low ~ {term}", bc.datasets.load("birthwt"), "binomial").fit("mle")
    table = bc.effects.pairwise(fit, variable)[:2]
    assert table.index.tolist() == [f"{x} - {labels[0]}" for x in labels[1:]]
    np.testing.assert_allclose(table["estimate"], fit.coef()[1:], rtol=1e-6)
    assert bc.effects.average(fit, variable).index.tolist() == [
        f"{x} / {labels[0]}" for x in labels[1:]
    ]
    by_value = bc.effects.curve(fit, variable, values=[1])["estimate"].item()
    assert by_value == pytest.approx(bc.effects.curve(fit, variable)["estimate"][labels[0]])
    assert [x.get_text() for x in bc.plots.curve(fit, variable).get_xticklabels()] == labels
