"""A fit saved in format 1 keeps its model. The expected values are those of the saving release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayescount as bc

SAVED_DIRECTORY = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED_DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_fit_loads_unchanged(name, is_saved_again, tmp_path):
    expected, fit = EXPECTED[name], bc.load(SAVED_DIRECTORY / f"{name}.nc")
    if is_saved_again:
        fit.save(tmp_path / "fit.nc")
        fit = bc.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(fit.summary()["estimate"], expected["estimates"], atol=1e-6)
    for predictions in (fit.predict()[:8], fit.predict(fit._specification.data[:8])):
        np.testing.assert_allclose(predictions["estimate"], expected["first_predictions"], 1e-5)
    if "prior_sensitivity" in expected:
        actual = bc.checks.prior_sensitivity(fit)["prior"]
        np.testing.assert_allclose(actual, expected["prior_sensitivity"], rtol=0.2, atol=1e-3)


def test_format_1_fit_reads_new_float32_rows_as_its_training_rows():
    fit = bc.load(SAVED_DIRECTORY / "float32.nc")
    rows = fit._specification.data.astype({"dose": "float32"})
    pd.testing.assert_frame_equal(fit.predict(rows), fit.predict())


def test_format_1_fit_keeps_its_success_level():
    assert "1 is 'no'" in repr(bc.load(SAVED_DIRECTORY / "letter_case.nc"))


def test_drop1_of_format_1_fit_requires_unchanged_design():
    with pytest.raises(bc.ArgumentError, match="gave another design.*Fit the model again"):
        bc.classical.drop1(bc.load(SAVED_DIRECTORY / "cyclic.nc"))
    assert bc.classical.drop1(bc.load(SAVED_DIRECTORY / "format_1_mode.nc"))["df"].tolist() == [3]


def test_format_1_fit_labels_new_rows_as_its_training_rows():
    index, fit = np.arange(48), bc.load(SAVED_DIRECTORY / "labels.nc")
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(index % 3, "D")
    columns = {
        "day": pd.Categorical(days),
        "dose": pd.Categorical(np.float32([0.1, 0.2])[index // 24]),
    }
    rows = pd.DataFrame(columns).assign(code=2.0**60 + 1024 * (index % 4))
    pd.testing.assert_frame_equal(fit.predict(rows), fit.predict())
