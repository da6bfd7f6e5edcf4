"""Reference results from R, and their data sets."""

import json
from pathlib import Path

import pandas as pd
import pytest

import bayescount as bc

SHARED_DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "reference" / "data"
CASES = {
    case["name"]: case for case in json.loads(Path(__file__).with_name("fits.json").read_text())
}


def load_dataset(name):
    """Load the bundled copy of a data set, else the shared copy, else skip the test."""
    # The bundled epil differs in one count from the copy that R fitted.
    if name in bc.datasets.describe().index and name != "epil":
        return bc.datasets.load(name)
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip(f"{name} is not bundled, and ../shared/reference/data is absent")
    return pd.read_csv(SHARED_DATA_DIRECTORY / f"{name}.csv")


def build_model(name, **options):
    """Build the model of the reference case `name`."""
    case = CASES[name]
    if "graph" in case:
        options = {"graphs": {"area": load_dataset(case["graph"])}} | options
    return bc.Model(
        case["formula"], load_dataset(case["data"]), case["family"], **case["options"] | options
    )


def get_case_names(group):
    """Return the names of the reference cases in `group`."""
    return [name for name, case in CASES.items() if case["group"] == group]


def assert_matches_r(fit, name):
    """Assert that an MLE matches R's results for case `name`. Tolerances are wider with groups."""
    expected, table = CASES[name]["expected"], fit.summary()
    estimate_tolerance, se_tolerance, statistic_tolerance = (
        (0.02, 0.03, 0.02) if {"group_sd", "sd"} & set(expected) else (0.005, 0.01, 0.01)
    )
    for part in ("main", "zero", "dispersion"):
        if part in expected:
            assert set(table.loc[part].index) == set(expected[part])
        for term, expected_row in expected.get(part, {}).items():
            actual = table.loc[(part, term)]
            assert actual["estimate"] == pytest.approx(
                expected_row["estimate"], abs=estimate_tolerance * expected_row["se"]
            ), term
            assert actual["se"] == pytest.approx(expected_row["se"], rel=se_tolerance), term
    for key, column, tolerance in (("theta", "estimate", 0.005), ("theta_se", "se", se_tolerance)):
        if key in expected:
            actual = table.loc[("dispersion", "theta"), column]
            assert actual == pytest.approx(expected[key], rel=tolerance)
    for key in ("loglik", "aic", "deviance", "null_deviance", "df_resid", "nobs", "scale"):
        if key in expected:
            assert getattr(fit, key) == pytest.approx(
                expected[key], abs=statistic_tolerance * (1 + (key == "aic"))
            )
