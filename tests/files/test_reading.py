"""Each file variant is read as the expected table, or raises an error that names the fix."""

from pathlib import Path

import pandas as pd
import pytest

from bayescount.errors import ArgumentError, DataError, DataWarning
from bayescount.files import read_table

EXPECTED = pd.DataFrame(
    {
        "site": ["Zürich", "Bern", "Genève", "Bern"],
        "y": [3, 0, 1250, 7],
        "dose": [0.5, None, -1234.25, 2.0],
        "drug": ["None", "null", None, "A, B"],
        "code": ["007", "7", "12", "7"],
        "ok": [True, False, True, True],
    }
)
CSV = EXPECTED.to_csv(index=False, lineterminator="\n")
EUROPEAN_CSV = EXPECTED.to_csv(index=False, lineterminator="\n", sep=";", decimal=",")


@pytest.fixture
def read_content(tmp_path):
    def save_and_read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return save_and_read


CSV_VARIANTS = {
    "plain": CSV,
    "windows line ends": CSV.replace("\n", "\r\n"),
    "mac line ends": CSV.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CSV,
    "semicolons and decimal commas": EUROPEAN_CSV,
    "semicolons and points": EXPECTED.to_csv(index=False, sep=";"),
    "tabs": EXPECTED.to_csv(index=False, sep="\t"),
    "pipes": EXPECTED.to_csv(index=False, sep="|"),
    "quoted decimal commas": EXPECTED.to_csv(index=False, decimal=","),
    "all quoted": EXPECTED.to_csv(index=False, quoting=1),
    "declared separator": "sep=;\n" + EUROPEAN_CSV,
    "title": "Survey\n\n" + CSV,
    "title with a comma": "Survey, second wave\n" + CSV,
    "padded title": "Survey,,,,,\n,,,,,\n" + CSV,
    "empty rows": CSV.replace("\nBern", "\n\n,,,,,\nBern") + "\n,,,,,\n",
    "footnote": CSV + "\nSource: the clinic\n",
    "empty columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "trailing separator": CSV.replace("e\n", "e,\n"),
    "spaces": EUROPEAN_CSV.replace(";", " ; "),
    "combining accents": CSV.replace("ü", "u\u0308"),
    "row numbers": EXPECTED.to_csv(),
    "thousands": CSV.replace("1250", '"1,250"').replace("-1234.25", '"-1,234.25"'),
    "european thousands": EUROPEAN_CSV.replace("1250", "1.250").replace(
        "-1234", "\u22121\u00a0234"
    ),
    **{
        f"missing as {token}": EXPECTED.to_csv(index=False, na_rep=token)
        for token in ("NA", "#N/A", "NULL")
    },
    "missing as a point": CSV.replace("Bern,0,,", "Bern,0,.,"),
}


@pytest.mark.parametrize("content", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_text_variant_is_read_as_expected_table(read_content, content):
    pd.testing.assert_frame_equal(read_content(content), EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_file_requires_encoding_option(read_content, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read_content(CSV.encode(encoding))
    pd.testing.assert_frame_equal(read_content(CSV.encode(encoding), encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("content", "option", "value", "expected"),
    [
        ("y;x\n1;1.234\n2;5.678\n", "decimal", ".", {"y": [1, 2], "x": [1.234, 5.678]}),
        ("y;x\n1;1.234\n2;5.678\n", "decimal", ",", {"y": [1, 2], "x": [1234, 5678]}),
        ('y,x\n1,"1,234"\n2,5\n', "decimal", ".", {"y": [1, 2], "x": [1234, 5]}),
        ('y,x\n1.234,"1,2"\n', "decimal", ".", {"y": [1.234], "x": ["1,2"]}),
        ("y;x\n1,234;1.2\n", "decimal", ",", {"y": [1.234], "x": ["1.2"]}),
        ("y;x\n1.5;1,5\n", "decimal", ",", {"y": ["1.5"], "x": [1.5]}),
        ("y;x, mg\n1;2,5\n", "separator", ";", {"y": [1], "x, mg": [2.5]}),
        ("y x\n1 2\n3 4\n", "separator", " ", {"y": [1, 3], "x": [2, 4]}),
        ("y\n1,5\n2,5\n3,5\n", "separator", ";", {"y": [1.5, 2.5, 3.5]}),
        ("Trial,B\ny,x\n1,2\n3,4\n", "skip_rows", 1, {"y": [1, 3], "x": [2, 4]}),
        ("Trial\ny\n1\n3\n", "skip_rows", 1, {"y": [1, 3]}),
        ("2020,2021\n1,2\n3,4\n", "skip_rows", 0, {"2020": [1, 3], "2021": [2, 4]}),
    ],
)
def test_ambiguous_file_error_names_resolving_option(
    read_content, content, option, value, expected
):
    with pytest.raises(DataError, match=f"--{option.replace('_', '-')}"):
        read_content(content)
    assert read_content(content, **{option: value}).to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("y,x\n", "no rows"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "Line 3 has 3"),
        ("y,x\n1,2\n3,4\n5", "Line 4 has 1"),
        ('y,x\n1,a\n2,"b\n3,c\n', "quotation marks from line 3"),
        ("y,x\n1,2\ny,x\n3,4\n", "Line 3 repeats"),
        ("g,y\na,2\nb,4\nTotal,6\n", "Line 4 is marked 'Total'"),
        ("y,x\ncount,mg\n1,2\n3,4\n", "Line 2 holds text"),
        ("y,x\n,mg\n1,2\n3,4\n", "Line 2 holds text"),
        ("y,x\n1,0,5\n2,1,5\n3,2,5\n", "Line 2 has 3"),
    ],
)
def test_malformed_text_raises_data_error(read_content, content, message):
    with pytest.raises(DataError, match=message):
        read_content(content)


def test_ambiguous_numeric_text_stays_text(read_content):
    columns = {
        "id": ["12345678901234567", "12345678901234568"],
        "hash": ["-12345678901234567", "-12345678901234568"],
        "lot": ["2021-13-45", "2021-01-01"],
        "dose": ["None", "2"],
        "dash": ["-", "2"],
        "mixed": ["1.5", "1,5"],
        "percent": ["5%", "10%"],
    }
    assert read_content(pd.DataFrame(columns).to_csv(index=False)).to_dict("list") == columns


@pytest.mark.parametrize("content", ["y;x\n1.234;1.5\n", 'y,x\n"1,234","1,5"\n'])
def test_decimal_mark_is_inferred_across_columns(read_content, content):
    assert read_content(content).to_dict("list") == {"y": [1.234], "x": [1.5]}


def test_floats_round_trip_exactly(read_content):
    frame = pd.DataFrame({"y": [1, 2], "x": [0.1 + 0.2, 1e-300], "z": [1.234, 5.678]})
    pd.testing.assert_frame_equal(read_content(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize("position", [{}, {"startrow": 3, "startcol": 2}])
def test_workbook_is_read_as_expected_table(tmp_path, position):
    path = tmp_path / "data.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame().to_excel(writer, sheet_name="Empty")
        EXPECTED.to_excel(writer, sheet_name="Data", index=False, **position)
        if position:
            writer.sheets["Data"]["A1"] = "Survey"
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    pd.testing.assert_frame_equal(read_table(path, skip_rows=position.get("startrow", 0)), EXPECTED)


def test_workbook_with_multiple_sheets_requires_sheet_option(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as writer:
        EXPECTED.head(2).to_excel(writer, sheet_name="Pilot", index=False)
        EXPECTED.to_excel(writer, sheet_name="2021", index=False)
    with pytest.raises(DataError, match="'Pilot', '2021'.*--sheet"):
        read_table(path)
    with pytest.raises(DataError, match="Did you mean 'Pilot'"):
        read_table(path, sheet="pilto")
    for sheet in ("2021", "2", 2):
        pd.testing.assert_frame_equal(read_table(path, sheet=sheet), EXPECTED)


def test_parquet_preserves_dtypes_and_named_index(read_content):
    frame = EXPECTED.astype({"drug": pd.CategoricalDtype(["null", "None", "A, B"])})
    pd.testing.assert_frame_equal(
        read_content(frame.set_index("site").to_parquet(), "d.parquet"), frame
    )


@pytest.mark.parametrize("name", ["data.xlsx", "data.xls", "data.ods", "data.parquet"])
def test_content_not_matching_extension_raises_data_error(read_content, name):
    with pytest.raises(DataError, match="Cannot read"):
        read_content(CSV, name)


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(DataError, match="no file .*absent.csv"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "option",
    [{"decimal": ";"}, {"separator": ";;"}, {"encoding": "x"}, {"skip_rows": -1}, {"sheet": 1}],
)
def test_invalid_option_raises_argument_error(read_content, option):
    with pytest.raises(ArgumentError, match=next(iter(option)).replace("_", "-")):
        read_content(CSV, **option)


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx"])
def test_dates_are_read_as_dates(tmp_path, name):
    days = pd.to_datetime(["2021-05-01", None, "2021-05-03"])
    frame = pd.DataFrame({"y": [1, 2, 3], "day": days, "time": days + pd.Timedelta("90min")})
    (frame.to_csv if name.endswith("csv") else frame.to_excel)(tmp_path / name, index=False)
    actual = read_table(tmp_path / name)
    assert [dtype.kind for dtype in actual.dtypes] == ["i", "M", "M"]
    pd.testing.assert_frame_equal(actual.astype(frame.dtypes), frame)


def test_workbook_number_beyond_15_digits_gives_warning(tmp_path):
    frame = pd.DataFrame({"y": [1, 2], "id": [202401010000000001, 202401010000000002]})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.warns(DataWarning, match="Line 2, column 2 .* 15 digits"):
        read_table(tmp_path / "data.xlsx")


def test_merged_label_applies_to_each_row(tmp_path):
    frame = pd.DataFrame({"site": list("aabb"), "y": [1, 2, 3, 4], "total": [3, 3, 7, 7]})
    with pd.ExcelWriter(tmp_path / "data.xlsx", engine="openpyxl") as writer:
        frame.to_excel(writer, sheet_name="Data", index=False, startrow=1, startcol=1)
        for cell_range in ("B3:B4", "B5:B6", "D3:D4", "H4:H5", "B20:B21"):
            writer.sheets["Data"].merge_cells(cell_range)
    expected = frame.assign(total=[3, None, 7, 7])
    pd.testing.assert_frame_equal(read_table(tmp_path / "data.xlsx"), expected)


@pytest.mark.parametrize("name", ["sites.ods", "sites.xls"])
def test_other_workbook_formats_are_read(name):
    actual = read_table(Path(__file__).parent / "data" / name)
    assert actual.to_dict("list") == {"site": ["a", "a"], "y": [1, 2]}


@pytest.mark.parametrize(
    "date_format",
    ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%d%b%Y", "%b %d, %Y"],
)
def test_unambiguous_date_format_is_parsed(read_content, date_format):
    days = pd.to_datetime(["2021-03-04", "2021-05-31"])
    content = pd.DataFrame({"y": [1, 2], "day": days}).to_csv(date_format=date_format)
    assert read_content(content)["day"].tolist() == days.tolist()


def test_ambiguous_dates_stay_text_with_warning(read_content):
    with pytest.warns(DataWarning, match="'day', such as '01/02/2024'"):
        data = read_content("y,day\n1,01/02/2024\n2,03/02/2024\n")
    assert data["day"].tolist() == ["01/02/2024", "03/02/2024"]
