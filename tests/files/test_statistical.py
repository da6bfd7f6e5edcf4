"""Stata, SPSS and SAS files. `data/write_haven.R` wrote those in `data`, and holds their values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayescount as bc
from bayescount import cli
from bayescount.files import read_table
from bayescount.files.statistical import FILE_FORMATS

DATA_DIRECTORY = Path(__file__).parent / "data"
LABELED_FILES = ["haven.dta", "haven.sav", "haven.zsav"]


def read_sample(name):
    options = {"codes": "visits", "missing_label": "Refused"} if name in LABELED_FILES else {}
    return read_table(DATA_DIRECTORY / name, **options)


def get_values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("name", [*LABELED_FILES, "haven.xpt", "haven.sas7bdat"])
def test_numbers_text_dates_and_missing_values_match_haven(name):
    data = read_sample(name)
    assert data["visits"].tolist() == [0, 1, 2, 8, 3, 5]
    assert get_values(data["score"]) == [1, 2, None, 4, None, None]
    assert get_values(data["site"]) == ["Zürich", None, "Bern", "Bern", "Genf", "Genf"]
    assert get_values(data["day"]) == [*pd.date_range("2021-05-01", periods=5), None]
    assert data["stamp"][5] == pd.Timestamp("2021-05-01 12:30:05")
    assert data["day"].dtype.kind == data["stamp"].dtype.kind == "M"


@pytest.mark.parametrize("name", LABELED_FILES)
def test_value_labels_become_levels_in_code_order(name):
    data = read_sample(name)
    assert data["outcome"].cat.categories.tolist() == ["Survived", "Died"]
    assert data["arm"].cat.categories.tolist() == ["low", "mid", "high"]
    assert get_values(data["arm"]) == ["low", "high", "low", None, "mid", "high"]
    assert get_values(data["answer"]) == ["no", "yes", None, "no", "yes", "no"]
    assert get_values(data["income"]) == [10, 20, None, 35.5, 40, 50]


def test_labeled_text_codes_become_levels():
    expected = ["Male", "Female", None, "Male", "Female", "Male"]
    assert get_values(read_sample("haven.sav")["code"]) == expected


@pytest.mark.parametrize("formula", ["visits ~ 1", "outcome ~ income"])
def test_partly_labeled_column_is_not_used_as_numbers(capsys, formula):
    assert cli.main(["fit", str(DATA_DIRECTORY / "haven.dta"), formula, "--method", "mle"]) == 1
    message = capsys.readouterr().err
    assert "Only some values have labels in 'visits', 'income'" in message
    assert "--missing-label" in message


def test_command_accepts_label_options(capsys):
    options = ["--method", "mle", "--codes", "visits", "--missing-label", "Refused"]
    assert cli.main(["fit", str(DATA_DIRECTORY / "haven.sav"), "visits ~ 1", *options]) == 0
    assert f"{np.log(19 / 6):.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({1: "Yes", 2: "No"}, ["Yes", "No", "Yes"]),
        ({1: "Other", 2: "Other"}, ["Other (1)", "Other (2)", "Other (1)"]),
        ({1: "1", 2: "2"}, [1, 2, 1]),
        ({9: "Refused"}, [1, 2, 1]),
    ],
)
def test_reversed_duplicate_numeric_and_unused_labels_are_converted(tmp_path, labels, expected):
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(pd.DataFrame({"y": [1, 2, 1]}), path, variable_value_labels={"y": labels})
    assert read_table(path)["y"].tolist() == expected


def test_yes_is_success_when_coded_before_no(tmp_path):
    frame, path = pd.DataFrame({"y": [1, 1, 1, 2]}), tmp_path / "data.dta"
    frame.to_stata(path, write_index=False, value_labels={"y": {1: "Yes", 2: "No"}})
    fit = bc.Model("y ~ 1", read_table(path), "binomial").fit("mle")
    assert fit.coef().item() == pytest.approx(np.log(3))


def test_stata_float_and_nullable_integers_are_numeric(tmp_path):
    frame = pd.DataFrame({"dose": np.float32([0.1, 0.2]), "n": pd.array([1, None], "Int32")})
    frame.to_stata(tmp_path / "data.dta", write_index=False)
    expected = frame.astype({"n": float})
    pd.testing.assert_frame_equal(read_table(tmp_path / "data.dta"), expected, check_exact=True)


@pytest.mark.parametrize(
    ("extension", "display_format", "value", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 366, "1961-01-01"),
        ("dta", "%tcDD_Mon_CCYY_HH:MM", 3_600_000, "1960-01-01 01:00"),
        ("sav", "MOYR8", (146_097 + 18) * 86_400, "1982-11-01"),  # 400 years and 18 days
        ("xpt", "MONYY7.", 31, "1960-02-01"),
    ],
)
def test_custom_date_format_is_converted(tmp_path, extension, display_format, value, expected):
    path = tmp_path / f"data.{extension}"
    write_file = getattr(pyreadstat, FILE_FORMATS[path.suffix].reader_name.replace("read", "write"))
    write_file(pd.DataFrame({"t": [float(value)]}), path, variable_format={"t": display_format})
    assert read_table(path)["t"].tolist() == [pd.Timestamp(expected)]


def test_user_defined_sas_format_gives_warning(tmp_path):
    frame, path = pd.DataFrame({"race": [1.0, 3.0], "age": [30.0, 40.0]}), tmp_path / "data.xpt"
    pyreadstat.write_xport(frame, path, variable_format={"race": "RACEF.", "age": "BEST12."})
    with pytest.warns(bc.DataWarning, match=r"formats of 'race' are .* C\(race\)"):
        read_table(path)
    assert read_table(path, codes=["race"])["race"].tolist() == [1, 3]


def test_spss_portable_file_is_read(tmp_path):
    frame = pd.DataFrame({"Y": [1.0, 2.5, np.nan], "SITE": ["a", "", "b"]})
    pyreadstat.write_por(frame, tmp_path / "data.por")
    data = read_table(tmp_path / "data.por")
    assert (get_values(data["Y"]), get_values(data["SITE"])) == ([1, 2.5, None], ["a", None, "b"])


@pytest.mark.parametrize("extension", FILE_FORMATS)
def test_malformed_file_raises_data_error(tmp_path, extension):
    (path := tmp_path / f"data{extension}").write_text("y,x\n1,2\n")
    with pytest.raises(bc.DataError, match="Cannot read"):
        read_table(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": "visit"}, "Did you mean 'visits'"),
        ({"missing_label": "refused"}, "Did you mean 'Refused'"),
        ({"sheet": 1}, "--sheet does not apply"),
    ],
)
def test_invalid_option_raises_argument_error(options, message):
    with pytest.raises(bc.ArgumentError, match=message):
        read_table(DATA_DIRECTORY / "haven.sav", **options)
