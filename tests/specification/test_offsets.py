"""An offset on the wrong scale or with the wrong sign raises an error or a warning."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from tests import reference


def simulate_exposures(days):
    return pd.DataFrame(
        {"days": days, "y": np.random.default_rng(0).poisson(days * 3 / days.mean())}
    )


def test_hurdle_offset_with_correct_sign_matches_pscl():
    formula = "numclaims ~ veh_value + offset(log(exposure)) | veh_value + offset(-log(exposure))"
    fit = bc.Model(formula, reference.load_dataset("datacar"), "hurdle_poisson").fit("mle")
    assert fit.loglik == pytest.approx(-17432.2035, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "options", "hint"),
    [
        ("y ~ offset(log(days)) | offset(log(days))", {}, r"offset\(-log\(days\)\)"),
        ("y ~ 1 | offset(log(days / 7))", {"exposure": "days"}, r"offset\(-log\(days / 7\)\)"),
        ("y ~ 1 | offset(ldays)", {"offset": "ldays"}, r"offset\(-ldays\)"),
    ],
)
def test_hurdle_offset_with_pscl_sign_raises(formula, options, hint):
    data = simulate_exposures(np.linspace(1, 700, 200)).eval("ldays = log(days)")
    with pytest.raises(bc.FormulaError, match=hint):
        bc.Model(formula, data, "hurdle_poisson", **options)


@pytest.mark.parametrize(("terms", "options"), [("offset(days)", {}), ("1", {"offset": "days"})])
def test_offset_spanning_hundreds_raises(terms, options):
    with pytest.raises(bc.DataError, match=r"'days' runs from 1 to 700.*offset\(log\(days\)\)"):
        bc.Model(f"y ~ {terms}", simulate_exposures(np.linspace(1, 700, 200)), "poisson", **options)


@pytest.mark.parametrize(
    "days", [np.arange(300) % 30 + 1, np.linspace(360, 370, 300), np.linspace(0.01, 1, 1000)]
)
def test_offset_without_log_warns(days):
    with pytest.warns(bc.DataWarning, match="The offset 'days'"):
        bc.Model("y ~ offset(days)", simulate_exposures(days), "poisson")


@pytest.mark.parametrize("terms", ["offset(ldays)", "offset(log(days))", "days + offset(days / 2)"])
def test_offset_on_the_link_scale_gives_no_note(terms):
    data = simulate_exposures(np.linspace(1.5, 700, 200)).eval("ldays = log(days)")
    assert bc.Model(f"y ~ {terms}", data, "poisson")._specification.notes == ()


@pytest.mark.parametrize("terms", ["log(days) + offset(days)", "I(days > 9) + offset(days - 2)"])
def test_offset_is_validated_when_other_terms_use_its_column(terms):
    with pytest.raises(bc.DataError, match="The offset 'days"):
        bc.Model(f"y ~ {terms}", simulate_exposures(np.linspace(1, 700, 200)), "poisson")


def test_small_integer_offset_warns():
    with pytest.warns(bc.DataWarning, match="The offset 'BroodSize'"):
        bc.Model(
            "SiblingNegotiation ~ offset(BroodSize)", reference.load_dataset("owls"), "negbinomial"
        )
