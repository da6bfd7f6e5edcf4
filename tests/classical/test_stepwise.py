"""Stepwise selection."""

import numpy as np
import pytest

import bayescount as bc
from bayescount import classical
from tests import reference
from tests.classical.cases import fit_mle, simulate_data


@pytest.fixture(scope="module")
def birthwt():
    return reference.build_model("birthwt_logistic").fit("mle")


def test_bic_path_matches_r(birthwt):
    selected = classical.step(birthwt, criterion="bic")
    assert selected.path["change"].tolist()[1:] == [
        "- ftv",
        "- age",
        "- C(race)",
        "- smoke",
        "- ui",
    ]
    assert [selected.bic, selected.path["bic"].iloc[-1]] == pytest.approx([231.09037] * 2)
    assert "- smoke" in repr(selected)
    assert "p-values are too small" in selected._repr_html_()


def test_forward_selection_matches_r(birthwt):
    null = fit_mle("low ~ 1", "birthwt", "binomial")
    selected = classical.step(null, birthwt.formula, direction="forward")
    assert selected.formula == "low ~ ptl + age + ht + lwt + ui"
    assert selected.aic == pytest.approx(217.15349)


def test_keep_prevents_term_removal(birthwt):
    assert "ftv" in classical.step(birthwt, keep=["ftv"]).coef()


def test_selection_respects_marginality():
    data, _ = simulate_data("poisson")
    data["y"] = np.random.default_rng(1).poisson(np.exp(0.5 * data["x"] * data["noise"]))
    selected = classical.step(fit_mle("y ~ x * noise", data, "poisson"), criterion="bic")
    assert selected.formula == "y ~ x + noise + x:noise"
    # The interaction would lower BIC most, but requires `noise`, which alone raises it.
    initial_fit = fit_mle("y ~ x", data, "poisson")
    assert fit_mle("y ~ x + noise", data, "poisson").bic > initial_fit.bic
    forward_fit = classical.step(initial_fit, "~ x * noise", direction="forward", criterion="bic")
    assert forward_fit.formula == "y ~ x"


@pytest.mark.parametrize("family", ["hurdle_negbinomial", "zero_inflated_poisson"])
def test_selection_recovers_true_terms_in_both_parts(family):
    data, _ = simulate_data(family, size=1000)
    initial_fit = fit_mle("y ~ noise", data, family)
    selected = classical.step(initial_fit, "~ . + x + g", criterion="bic")
    assert selected.formula in ("y ~ x + g | x", "y ~ g + x | x")
    for formula, bic in selected.path[["formula", "bic"]].to_numpy():
        assert fit_mle(formula, data, family).bic == pytest.approx(bic, abs=1e-4)
    assert classical.step(initial_fit, "~ x + g | .", criterion="bic").formula.endswith("| 1")


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("poisson", {"exposure": "n"}),
        ("hurdle_poisson", {"frequency": "n"}),
        ("truncated_poisson", {}),
        ("binomial", {"link": "cloglog"}),
    ],
)
def test_the_path_equals_separate_fits(family, options):
    data, trials = simulate_data(family, size=300)
    selected = classical.step(
        fit_mle("y ~ noise", data, family, **options | trials), "~ (. + x + g)^2"
    )
    assert len(selected.path) > 2
    for formula, aic in selected.path[["formula", "aic"]].to_numpy():
        assert fit_mle(formula, data, family, **options | trials).aic == pytest.approx(
            aic, abs=1e-4
        )


def test_selected_formula_round_trips_with_quoted_names():
    data, _ = simulate_data("hurdle_poisson")
    data = data.rename(columns={"y": "my y", "x": "x.1", "g": "in"}).assign(t=1 + data["n"] / 50)
    formula = "`my y` ~ {x.1 + 1} + C(`in`, base='b') + noise + offset(log(n) / 9)"
    selected = classical.step(
        fit_mle(formula, data, "hurdle_poisson", exposure="t"), criterion="bic"
    )
    refitted = fit_mle(selected.formula, data, "hurdle_poisson", exposure="t")
    assert "noise" not in selected.formula
    assert "log(t)" in selected.coef("zero")
    assert selected.path["loglik"].iloc[-1] == pytest.approx(refitted.loglik)
    new_data = data.drop(columns="noise").head()
    assert selected.predict(new_data).to_numpy() == pytest.approx(
        refitted.predict().head().to_numpy()
    )


def test_missing_values_in_scope_are_dropped_from_all_models():
    data = bc.datasets.load("birthwt")
    data["ftv"] = data["ftv"].mask(data.index % 4 == 0)
    with pytest.warns(bc.DataWarning, match="dropped 48 of 189.*48 in 'ftv'"):
        selected = classical.step(fit_mle("low ~ lwt", data, "binomial"), "~ . + ftv + ptl")
    assert "dropped 48" in selected.notes[0]
    assert selected.residuals("response").index.equals(data.dropna().index)
    assert selected.path["aic"].iloc[0] == pytest.approx(
        fit_mle("low ~ lwt", data.dropna(), "binomial").aic
    )


def test_data_argument_supplies_extra_columns():
    data = bc.datasets.load("birthwt")
    fit = fit_mle("low ~ lwt", data[["low", "lwt"]], "binomial")
    assert classical.step(fit, "~ . + ptl", data=data[::-1]).formula == "low ~ lwt + ptl"
    with pytest.raises(bc.DataError, match="differs"):
        classical.step(fit, "~ . + ptl", data=data[::-1].reset_index(drop=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": "~ . + agee"}, "Did you mean 'age'"),
        ({"scope": "~ . + low"}, "response"),
        ({"scope": "~ . | age"}, "zero part"),
        ({"scope": "~ . + log(ptl)"}, "not finite"),
        ({"scope": "~ . + offset(age)"}, "offsets"),
        ({"scope": ["age"]}, "must be text"),
        ({"keep": ["bwt"]}, "term to keep"),
        ({"criterion": "loo"}, "criterion"),
    ],
)
def test_invalid_arguments_raise_error(birthwt, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        classical.step(birthwt, **options)


def test_quasi_family_raises_argument_error():
    with pytest.raises(bc.ArgumentError, match="negbinomial"):
        classical.step(fit_mle("Days ~ Eth", "quine", "quasipoisson"))
