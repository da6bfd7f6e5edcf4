"""Validation and type conversion of data frame columns, and formatting of rows for messages."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayescount.arrays import Array
from bayescount.arrays.collation import get_sort_key
from bayescount.errors import DataError, format_items, format_suggestion

type ColumnValues = Array | pd.Categorical | pd.DatetimeIndex

R_BOOLEANS = {"TRUE": "True", "FALSE": "False"}
_DAY = pd.Timedelta(days=1)
_MAX_BIN_COUNT = 25  # with more levels, "<5" is a detection limit in a column of measurements
_BIN_LABEL = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-\u2013] ?\d+|(or|and) (more|over|above|less|fewer))"
)
_NUMBER = re.compile(r"\s*[-+<>$€£]?\s*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*%?\s*")
_MISSING_TOKENS = {"", "-", ".", "?", "n/a", "na", "nan", "none", "null", "missing", "#n/a"}


def convert_to_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """Copy a pandas or polars frame to a pandas frame whose column names are strings."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy()
        frame.columns, frame.attrs = [str(name) for name in data.columns], {}
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
                column = pa.array(frame.iloc[:, position]).to_pandas()
                frame.isetitem(position, _sort_unordered_categories(column).array)
        return frame
    if not (type(data).__module__.startswith("polars") and type(data).__name__ == "DataFrame"):
        raise DataError(
            f"{argument} must be a pandas or polars DataFrame, not a {type(data).__name__}."
        )
    frame = data.to_pandas()
    for column in data.iter_columns():
        if column.dtype.is_integer() and column.null_count():  # as floats, large labels would merge
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True)
        elif isinstance(frame[column.name].dtype, pd.CategoricalDtype):
            frame[column.name] = _sort_unordered_categories(frame[column.name])
    return frame


def _sort_unordered_categories(column: pd.Series) -> pd.Series:
    """Sort categories that came from Arrow in order of appearance. An Enum keeps its order."""
    if column.cat.ordered:
        return column
    return column.cat.reorder_categories(sorted(column.cat.categories, key=get_sort_key))


def require_columns(frame: pd.DataFrame, names: list[str], argument: str = "data") -> None:
    """Raise DataError if one of `names` is not a column of `frame`."""
    for name in names:
        if name not in frame.columns:
            hint = format_suggestion(name, list(frame.columns))
            raise DataError(f"There is no column {name!r} in the {argument}. {hint}")


def select_columns(frame: pd.DataFrame, names: list[str], argument: str = "data") -> pd.DataFrame:
    """Select the columns `names`. Raise DataError if one is absent or duplicated."""
    require_columns(frame, names, argument)
    counts = Counter(frame.columns.tolist())
    if duplicates := [name for name in names if counts[name] > 1]:
        raise DataError(f"Several columns are named {duplicates[0]!r}. Rename all but one.")
    return frame if frame.columns.tolist() == names else frame[names]


def get_missing_mask(frame: pd.DataFrame) -> pd.DataFrame:
    """A boolean mask of missing values. In Arrow columns, both NaN and null count as missing."""
    missing = frame.isna()
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "f" and not isinstance(dtype, np.dtype):
            missing[name] = np.isnan(frame[name].to_numpy(dtype=float, na_value=np.nan))
    return missing


def read_column(column: pd.Series) -> ColumnValues:
    """Convert a complete column to numbers, booleans, dates or levels. Durations become days."""
    if column.dtype == np.float64:
        return column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return convert_to_factor(column.array)
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.to_numpy(dtype=bool)
    if kind == "integer" and column.dtype.kind in "iu":
        return column.to_numpy(dtype=np.uint64 if column.dtype.kind == "u" else np.int64)
    if kind == "floating" and column.dtype.kind == "f":
        return _upcast_floats(column.to_numpy())
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = column.to_numpy(dtype=float)
        exceeds_float_precision = 2.0**53 < np.abs(numbers).max(initial=0.0) < 2.0**63
        is_integral = (numbers == np.round(numbers)).all()
        return (
            column.to_numpy(dtype=object).astype(np.int64)
            if exceeds_float_precision and is_integral
            else numbers
        )
    if kind in ("string", "mixed", "mixed-integer", "time"):
        return convert_to_factor(column.astype(str))
    if kind in ("date", "datetime", "datetime64", "period"):
        return pd.DatetimeIndex(column.dt.start_time if kind == "period" else column)
    if kind in ("timedelta", "timedelta64"):
        return np.asarray(pd.TimedeltaIndex(column) / _DAY)
    raise DataError(
        f"Column {column.name!r} holds {kind} values, which a model cannot use. Convert it to "
        "numbers, dates or text."
    )


def _upcast_floats(values: Array) -> Array:
    """Convert to float64. A float32 goes through its decimal string, so that 0.2 equals 0.2."""
    if values.dtype != np.float32:
        return values.astype(float)
    decimals = pa.array(values).cast(pa.string()).cast(pa.float64()).to_numpy()
    return np.where(values == np.round(values), values, decimals)


def convert_to_numbers(values: Any) -> Array:
    """Convert `values` to floats. A date becomes days since 1970-01-01, as in R."""
    if isinstance(values, pd.DatetimeIndex | pd.Timestamp):
        return np.asarray((values - pd.Timestamp(0, unit="s", tz=values.tz and "UTC")) / _DAY)
    return np.asarray(values, dtype=float)


def convert_to_dates(values: Any, timezone: Any = None) -> Any:
    """Convert ISO 8601 strings or dates to pandas dates. Naive ones are put in `timezone`."""
    if np.asarray(values).dtype.kind in "biuf":
        raise ValueError("a date must be written as text, such as '2021-05-01'")
    dates = pd.to_datetime(
        np.asarray(values) if isinstance(values, pd.Categorical) else values, format="ISO8601"
    )
    return dates.tz_localize(timezone) if dates.tz is None else dates


def convert_to_labels(values: Any) -> Array:
    """Convert `values` to level names, with R's "TRUE" and "FALSE" spelt as in Python."""
    if isinstance(values, list) or not np.ndim(values):
        codes = np.arange(np.size(values)).reshape(np.shape(values))
        names = np.array(values, object).ravel()
    else:
        levels = convert_to_factor(values)
        codes, names = levels.codes, levels.categories
    return np.array([R_BOOLEANS.get(x, x) for x in map(format_level, names)], object)[codes]


def format_level(value: Any) -> str:
    """Format a level name. 2.0 gives "2", so that upcasting integers to floats renames none."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return value.date().isoformat()
    return str(value)


def convert_to_factor(values: Any) -> pd.Categorical:
    """Convert `values` to a Categorical with string categories, dropping unobserved levels."""
    codes, levels = pd.factorize(values, sort=True)
    if isinstance(levels, pd.Categorical):
        levels = pd.Index(np.asarray(levels))
    elif len(levels) and isinstance(levels[0], str):
        order = sorted(range(len(levels)), key=list(map(get_sort_key, levels)).__getitem__)
        codes, levels = np.r_[np.argsort(order), -1][codes], levels[order]
    levels = _upcast_floats(np.asarray(levels)) if levels.dtype.kind == "f" else levels
    names = list(map(format_level, levels.tolist()))
    if len(set(names)) < len(names):
        return convert_to_factor(np.array(names)[codes])
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object), validate=False)


def check_text_column(column: pd.Series, declared_factor: bool) -> None:
    """Raise DataError for numeric-looking strings, blank levels or inconsistent level spellings."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    values = read_column(column)
    if not isinstance(values, pd.Categorical):
        return
    name, levels = column.name, list(values.categories)

    def format_row(row_levels: list[str]) -> str:
        return format_first_rows(values, values.isin(row_levels), column.index, limit=1)

    numeric_levels = [level for level in levels if _NUMBER.fullmatch(level)]
    nonmissing_levels = {level for level in levels if level.strip().lower() not in _MISSING_TOKENS}
    bin_labels = {level for level in levels if not level.isdecimal()}
    is_binned = (
        bin_labels and len(levels) <= _MAX_BIN_COUNT and all(map(_BIN_LABEL.fullmatch, bin_labels))
    )
    if not (declared_factor or is_binned) and 2 * len(numeric_levels) > len(nonmissing_levels):
        invalid = (
            sorted(set(levels) - set(numeric_levels))
            or [x for x in numeric_levels if "," in x]
            or numeric_levels
        )
        raise DataError(
            f"Column {name!r} holds text that looks like numbers ({format_row(invalid)}). "
            f"Convert it, or write C({name}) to use it as a factor."
        )
    if blank_levels := [level for level in levels if not level.strip()]:
        raise DataError(
            f"Column {name!r} holds blank text ({format_row(blank_levels)}). Replace it with a "
            "missing value, or with the name of a level."
        )
    spellings: dict[str, list[str]] = {}
    for level in levels:
        key = " ".join(level.split())
        spellings.setdefault(key if declared_factor else key.casefold(), []).append(level)
    for variants in spellings.values():
        if len(variants) > 1:
            raise DataError(
                f"Column {name!r} has levels that differ only in case or spaces: "
                f"{format_items(variants)}. Make the spelling agree (.str.strip().str.lower()) or, "
                "if they do differ, give the column the 'category' type or, for case alone, write "
                f"C({name})."
            )


def format_first_rows(values: Any, mask: Array, index: pd.Index, limit: int = 3) -> str:
    """Format the first `limit` values in `mask` as ``1.5 in row 3, -1 in row 7``."""
    positions = np.flatnonzero(mask)
    first_positions = positions[:limit]
    pairs = zip(
        np.asarray(values[first_positions]).tolist(), index[first_positions].tolist(), strict=True
    )
    text = ", ".join(
        f"{format(value, '.15g') if isinstance(value, float) else repr(value)} in row {label}"
        for value, label in pairs
    )
    omitted_count = len(positions) - limit
    return f"{text} and {omitted_count} more" if omitted_count > 0 and limit > 1 else text
