"""Reading Parquet without the type changes of `pandas.read_parquet`."""

import base64
from pathlib import Path
from typing import Any

import pandas as pd

from bayescount.arrays.collation import get_sort_key
from bayescount.errors import DataError


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file. A named pandas index becomes a column."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table, file_metadata = file.read(), file.metadata.metadata or {}
        pandas_metadata = table.schema.pandas_metadata or {}
        pandas_categoricals = {
            column["field_name"]
            for column in pandas_metadata.get("columns", [])
            if column["pandas_type"] == "categorical" and "pyarrow" not in column["numpy_type"]
        }
        categoricals = pandas_categoricals | _get_dictionary_names(file_metadata)
        columns = _build_range_indexes(pandas_metadata, table.num_rows, table.column_names)
        index_names = pandas_metadata.get("index_columns", [])
        fields = zip(table.schema, table.columns, strict=True)
        for field, values in sorted(fields, key=lambda pair: pair[0].name not in index_names):
            if field.name.startswith("__index_level_"):  # an unnamed pandas index
                continue
            column = _convert_column(values).rename(field.name)
            if field.name in categoricals:
                # The key "r" marks a data frame from R, whose factors define their level order.
                keeps_order = field.name in pandas_categoricals or b"r" in file_metadata
                column = _convert_to_categorical(column, keeps_order)
            columns.append(column)
        return pd.concat(columns, axis="columns")
    except (OSError, ValueError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {path.name!r} as a Parquet file: {error}") from error


def _get_dictionary_names(file_metadata: dict[bytes, bytes]) -> set[str]:
    """The columns that were written as dictionaries. pyarrow restores only those of strings."""
    import pyarrow as pa

    if b"ARROW:schema" not in file_metadata:
        return set()
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(file_metadata[b"ARROW:schema"])))
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _build_range_indexes(
    pandas_metadata: dict[str, Any], row_count: int, column_names: list[str]
) -> list[pd.Series]:
    """Named RangeIndexes, which pandas stores as metadata and not as columns."""
    indexes = [
        pd.Series(range(index["start"], index["stop"], index["step"]), name=index["name"])
        for index in pandas_metadata.get("index_columns", [])
        if isinstance(index, dict) and index["name"] not in (None, *column_names)
    ]
    return [index for index in indexes if len(index) == row_count]


def _convert_column(values: Any) -> pd.Series:
    """Convert an Arrow column, never passing integers through float64."""
    import pyarrow as pa

    if pa.types.is_decimal(values.type) and values.type.scale == 0:  # a database's integer type
        try:
            values = values.cast(pa.int64())
        except pa.ArrowInvalid:  # beyond 64 bits, so it is an identifier
            values = values.cast(pa.string())
    if values.null_count and (pa.types.is_integer(values.type) or values.type == pa.bool_()):
        column = values.to_pandas(types_mapper=pd.ArrowDtype)
        dtype = column.dtype.numpy_dtype
        array_type = pd.arrays.BooleanArray if dtype.kind == "b" else pd.arrays.IntegerArray
        data = column.fillna(dtype.type(0).item()).to_numpy(dtype)
        return pd.Series(array_type(data, column.isna().to_numpy()))
    return values.to_pandas(date_as_object=False)


def _convert_to_categorical(column: pd.Series, keeps_order: bool) -> pd.Series:
    """Sort the levels unless the user chose their order: polars lists them as they first occur."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype("category")  # Parquet stores no level order for numbers
    if keeps_order or column.cat.ordered:
        return column
    levels = sorted(column.cat.categories, key=get_sort_key)
    return column.cat.reorder_categories(levels)
