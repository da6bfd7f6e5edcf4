"""Type inference for columns, with one decimal mark for the whole file."""

from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import DataError
from bayescount.files.cells import MISSING_TOKENS, Row, format_cell, parse_numbers
from bayescount.files.dates import parse_dates

_BOOLEAN_TOKENS = {"true": True, "false": False}
_DEFAULT_DECIMAL_MARKS: dict[str | None, str] = {",": ".", ";": ","}  # by separator


def build_typed_frame(
    names: list[str], body: list[Row], decimal: str | None, separator: str | None
) -> pd.DataFrame:
    """Build a frame of numbers, booleans, dates and text, without empty or row-number columns."""
    columns = [[row.cells[i] for row in body] for i in range(len(names))]
    parsed_columns = [parse_numbers(set(column)) for column in columns]
    decimal = decimal or _detect_decimal_mark(names, parsed_columns, separator)
    typed_columns = []
    for index, (name, cells, parsed) in enumerate(zip(names, columns, parsed_columns, strict=True)):
        if decimal in parsed:
            column = _build_numeric_column(cells, parsed[decimal])
        elif (column := parse_dates(cells, name)) is None:
            column = _build_text_column(cells)
        if name or not (column.isna().all() or _is_row_number_column(column)):
            typed_columns.append(column.rename(name or f"column_{index + 1}"))
    return pd.concat(typed_columns, axis="columns")


def _detect_decimal_mark(
    names: list[str], parsed_columns: list[dict[str, dict[Any, float]]], separator: str | None
) -> str:
    """Infer the decimal mark from the numbers. '1,234' and '1.234' alone are ambiguous."""
    by_name = list(zip(names, parsed_columns, strict=True))
    column_by_mark = {next(iter(parsed)): name for name, parsed in by_name if len(parsed) == 1}
    if len(column_by_mark) > 1:
        raise DataError(
            f"Column {column_by_mark['.']!r} has decimal points, but {column_by_mark[',']!r} has "
            "decimal commas. Give --decimal . or --decimal , and columns of the other kind will "
            "be read as text."
        )
    mark, default_mark = next(iter(column_by_mark), None), _DEFAULT_DECIMAL_MARKS.get(separator)
    if mark and default_mark in (mark, None):
        return mark
    # One column is weak evidence against the separator's default: '1,2' may be a list of answers.
    assumed_mark = mark or ("." if separator == "," else None)
    for name, parsed in by_name:
        for cell, value in sorted(parsed["."].items(), key=str) if len(parsed) > 1 else ():
            if value != parsed[","][cell] and not (assumed_mark and assumed_mark in cell):
                raise DataError(
                    f"In column {name!r}, {cell!r} is {value:.15g} with a decimal point, but "
                    f"{parsed[','][cell]:.15g} with a decimal comma. Give --decimal . or "
                    "--decimal , to choose."
                )
    return mark or "."


def _build_numeric_column(cells: list[Any], numbers: dict[Any, float]) -> pd.Series:
    values = np.array([numbers.get(cell, np.nan) for cell in cells], dtype=float)
    return pd.Series(downcast_to_integers(values))


def downcast_to_integers(values: Array) -> Array:
    """Convert floats to int64 if every one is exactly an integer."""
    is_integral = np.all((np.abs(values) < 2**53) & (values == np.trunc(values)))
    return values.astype(np.int64) if is_integral else values


def _build_text_column(cells: list[Any]) -> pd.Series:
    text = {cell: format_cell(cell) for cell in set(cells) - MISSING_TOKENS}
    if text and all(token.lower() in _BOOLEAN_TOKENS for token in text.values()):
        booleans = pd.Series([_BOOLEAN_TOKENS.get(cell.lower()) for cell in cells], dtype="boolean")
        return booleans if booleans.hasnans else booleans.astype(bool)
    return pd.Series([text.get(cell) for cell in cells])


def _is_row_number_column(column: pd.Series) -> bool:
    """Whether `column` holds the row numbers that R and pandas write as an unnamed column."""
    return column.dtype == np.int64 and column[0] in (0, 1) and (column.diff()[1:] == 1).all()
