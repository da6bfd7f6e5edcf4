import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayescount as bc
from bayescount.files import read_table

LARGE_ID = 202401010000000000


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(table):
        path = tmp_path / "data.parquet"
        if isinstance(table, pl.DataFrame):
            table.write_parquet(path, row_group_size=2)
        elif isinstance(table, pd.DataFrame):
            table.to_parquet(path, row_group_size=2)
        else:
            pq.write_table(table, path)
        return read_table(path)

    return write_and_read


@pytest.mark.parametrize(
    ("arrow_type", "first"),
    [(pa.int64(), LARGE_ID), (pa.uint64(), 2**63), (pa.decimal128(38, 0), Decimal(LARGE_ID))],
)
def test_large_integers_with_null_are_exact(round_trip, arrow_type, first):
    column = round_trip(pa.table({"g": pa.array([first + 1, None, first + 2], arrow_type)}))["g"]
    assert column.isna().tolist() == [False, True, False]
    assert column.dropna().tolist() == [first + 1, first + 2]


def test_decimals_beyond_64_bits_become_text(round_trip):
    table = pa.table({"g": pa.array([Decimal(10**25 + 1)], pa.decimal128(38, 0))})
    assert round_trip(table)["g"].tolist() == [str(10**25 + 1)]


def test_int64_group_labels_with_null_stay_distinct(round_trip):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    y = rng.poisson(rng.lognormal(1, 0.8, 40)[group])
    data = round_trip(pl.DataFrame({"g": [None, *(group[1:] + LARGE_ID).tolist()], "y": y}))
    with pytest.warns(bc.DataWarning, match="Dropped 1 "):
        model = bc.Model("y ~ (1 | g)", data, "poisson")
    assert len(model.fit("mle").group_effects()) == 40


@pytest.mark.parametrize("yes", ["yes", "Yes"])
def test_polars_categorical_response_is_not_reversed(round_trip, yes):
    frame = pl.DataFrame(
        {"y": [yes, "no", yes, "no", "no", yes], "x": [3, 1, 2, 2.5, 0, 4]}, strict=False
    )
    data = round_trip(frame.cast({"y": pl.Categorical}))
    assert bc.Model("y ~ x", data, "binomial").fit("mle").coef()["x"] > 0


def test_explicit_level_order_is_preserved(round_trip):
    levels, values = ["low", "mid", "high"], ["high", "high", "mid", None, "low"]
    dictionary = pa.DictionaryArray.from_arrays([2, 2, 1, None, 0], levels)
    for table in (
        pd.DataFrame({"dose": pd.Categorical(values, levels)}),
        pl.DataFrame({"dose": pl.Series(values, dtype=pl.Enum(levels))}),
        pa.table({"dose": dictionary}, metadata={"r": ""}),
    ):
        column = round_trip(table)["dose"]
        assert column.cat.categories.tolist() == levels
        assert column.cat.codes.tolist() == [2, 2, 1, -1, 0]


@pytest.mark.parametrize("first", [8, LARGE_ID])
def test_integer_categories_stay_categorical(round_trip, first):
    codes, levels = [2, -1, 0, 1], [first, first + 1, first + 2]
    for table in (
        pd.DataFrame({"g": pd.Categorical.from_codes(codes, levels)}),
        pa.table({"g": pa.DictionaryArray.from_arrays([2, None, 0, 1], levels)}),
    ):
        column = round_trip(table)["g"]
        assert (column.cat.categories.tolist(), column.cat.codes.tolist()) == (levels, codes)


def test_dates_float32_and_booleans_keep_their_types(round_trip):
    columns = {
        "day": [datetime.date(2021, 5, 1), None],
        "dose": pl.Series([0.1, None], dtype=pl.Float32),
        "flag": [True, None],
    }
    data = round_trip(pl.DataFrame(columns))
    assert (data["day"].dtype.kind, data["dose"].dtype, data["flag"].dtype) == (
        "M",
        "f4",
        "boolean",
    )
    assert data.iloc[0].tolist() == [pd.Timestamp("2021-05-01"), np.float32(0.1), True]
    assert data.iloc[1].isna().all()


def test_only_named_index_becomes_column(round_trip):
    frame = pd.DataFrame({"y": [4, 5, 6]})
    assert round_trip(frame.iloc[[2, 0, 1]]).to_dict("list") == {"y": [6, 4, 5]}
    assert round_trip(frame.rename_axis("t")).to_dict("list") == {"t": [0, 1, 2], "y": [4, 5, 6]}


def test_arrow_backed_pandas_dictionary_is_read(round_trip):
    dtype = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
    data = round_trip(pd.DataFrame({"y": pd.Series(["yes", "no"], dtype=dtype)}))
    assert data["y"].cat.categories.tolist() == ["no", "yes"]
