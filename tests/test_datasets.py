"""The bundled data sets are the published ones."""

import pytest

import bayescount as bc

ROW_COUNTS = {
    "biochemists": 915,
    "birthwt": 189,
    "cbpp": 56,
    "epil": 236,
    "fasttrakg": 15,
    "medpar": 1495,
    "nmes1988": 4406,
    "possums": 151,
    "quine": 146,
    "seatbelts": 192,
    "ships": 34,
}


@pytest.mark.parametrize("name", ROW_COUNTS)
def test_dataset_has_published_row_count_source_and_license(name):
    data, metadata = bc.datasets.load(name), bc.datasets.describe().loc[name]
    assert list(data.index) == list(range(ROW_COUNTS[name]))
    assert not data.isna().any(axis=None)
    assert data[metadata.response].dtype.kind == "i"
    assert "R package" in metadata.source
    assert "GPL" in metadata.licence


def test_load_returns_independent_copy():
    data = bc.datasets.load("quine")
    data.loc[0, "Days"] = -1
    assert bc.datasets.load("quine").loc[0, "Days"] == 2


def test_unknown_name_raises_with_suggestion():
    with pytest.raises(bc.ArgumentError, match="Did you mean 'biochemists'"):
        bc.datasets.load("bioChemists")
