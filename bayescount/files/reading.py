"""`read_table`, which dispatches on the file extension."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayescount.errors import ArgumentError, DataError, require_integer
from bayescount.files.cells import DECIMAL_MARKS
from bayescount.files.columns import build_typed_frame
from bayescount.files.delimited import parse_delimited_rows, read_text
from bayescount.files.layout import find_table
from bayescount.files.parquet import read_parquet
from bayescount.files.statistical import FILE_FORMATS, read_statistical_file
from bayescount.files.workbooks import read_sheet_rows

_WORKBOOK_EXTENSIONS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET_EXTENSIONS = {".parquet", ".pq"}


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    codes: str | Sequence[str] | None = None,
    missing_label: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file. Ambiguous input raises an error.

    Parameters
    ----------
    path
        The file. Its extension gives the format; an unknown one is read as delimited text.
    separator
        The character between fields, or ``"tab"``. By default, whichever of comma, semicolon, tab
        and pipe gives a consistent field count.
    decimal
        ``"."`` or ``","``. By default, inferred from the numbers.
    encoding
        The text encoding. By default UTF-8, with or without a byte-order mark. For Stata, SPSS
        and SAS, it overrides the encoding that the file declares.
    sheet
        A sheet's name, or its number from 1. Needed when several hold data.
    skip_rows
        The number of lines before the header. By default, title lines are detected.
    codes
        Columns of a Stata, SPSS or SAS file to read as their stored codes, without value labels.
    missing_label
        Value labels, such as ``"Refused"``, whose codes are missing values in every column.

    Raises
    ------
    DataError
        The message names the cause, and the command-line option that resolves it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from bayescount.files import read_table
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "doses.csv")
    ...     _ = path.write_text("Trial 7\\n\\ndrug;dose\\nNone;0\\nA;1,5\\n")
    ...     read_table(path)
       drug  dose
    0  None   0.0
    1     A   1.5
    """
    path = Path(path).expanduser()
    if decimal not in (None, *DECIMAL_MARKS):
        raise ArgumentError(f"--decimal must be '.' or ',', not {decimal!r}.")
    if skip_rows is not None:
        require_integer("--skip-rows", skip_rows, minimum=0)
    if not path.is_file():
        raise DataError(f"There is no file {str(path)!r}.")

    layout_options = {
        "separator": separator,
        "decimal": decimal,
        "sheet": sheet,
        "skip_rows": skip_rows,
    }
    if path.suffix.lower() in FILE_FORMATS:
        _reject_options("a Stata, SPSS or SAS file", **layout_options)
        return read_statistical_file(
            path, encoding, _convert_to_list(codes), _convert_to_list(missing_label)
        )
    _reject_options("a file without value labels", codes=codes, missing_label=missing_label)
    if path.suffix.lower() in _PARQUET_EXTENSIONS:
        _reject_options("a Parquet file", **layout_options, encoding=encoding)
        return read_parquet(path)
    if path.suffix.lower() in _WORKBOOK_EXTENSIONS:
        _reject_options("a workbook", separator=separator, encoding=encoding)
        rows = read_sheet_rows(path, sheet)[skip_rows:]
    else:
        _reject_options("a text file", sheet=sheet)
        rows, separator = parse_delimited_rows(read_text(path, encoding), separator, skip_rows)
    return build_typed_frame(*find_table(rows, detect_header=skip_rows is None), decimal, separator)


def _convert_to_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _reject_options(file_description: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise ArgumentError(
                f"--{name.replace('_', '-')} does not apply to {file_description}. Leave it out."
            )
