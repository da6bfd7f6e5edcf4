"""Reading Stata, SPSS and SAS files, through pyreadstat."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    emit_warning,
    format_items,
    require_choice,
)
from bayescount.files.cells import normalize_text
from bayescount.files.columns import downcast_to_integers
from bayescount.files.value_labels import apply_value_labels


class FileFormat(NamedTuple):
    """The program that writes a format, and the pyreadstat function that reads it."""

    program: str
    reader_name: str
    accepts_encoding: bool = True


FILE_FORMATS = {
    ".dta": FileFormat("Stata", "read_dta"),
    ".sav": FileFormat("SPSS", "read_sav"),
    ".zsav": FileFormat("SPSS", "read_sav"),
    ".por": FileFormat("SPSS portable", "read_por", accepts_encoding=False),
    ".sas7bdat": FileFormat("SAS", "read_sas7bdat"),
    ".xpt": FileFormat("SAS transport", "read_xport"),
}

# Display formats of dates and timestamps, beyond the exact strings that pyreadstat knows.
_DATE_FORMAT = re.compile(
    r"%-?t?d.*|(QYR|MOYR|WKYR|MONYY|YYMON|YYMM[CDNPS]?|MMYY[CDNPS]?|YYQ[CDNPRS]?|YEAR|JULIAN"
    r"|WORDDAT[EX]|WEEKDAT[EX])[\d.]*"
)
_TIMESTAMP_FORMAT = re.compile(r"%-?t[cC].*")
_SAS_NUMBER_FORMAT = re.compile(
    r"(BEST[DX]?|COMMAX?|DOLLARX?|EUROX?|PERCENTN?|NUMX|NEGPAREN|PVALUE|[DEFZ])?[\d.]*"
)


def read_statistical_file(
    path: Path, encoding: str | None, codes: Collection[str], missing_labels: Collection[str]
) -> pd.DataFrame:
    """Read a file with an extension in `FILE_FORMATS`. See `read_table` for the options."""
    file_format = FILE_FORMATS[path.suffix.lower()]
    frame, metadata = _read_raw(path, file_format, encoding)
    labels_by_column = {
        name: {
            normalize_text(code) if isinstance(code, str) else code: normalize_text(x)
            for code, x in labels.items()
        }
        for name, labels in metadata.variable_value_labels.items()
    }
    known_labels = sorted({x for labels in labels_by_column.values() for x in labels.values()})
    for name in codes:
        require_choice("--codes column", name, list(frame.columns))
    for label in missing_labels:
        require_choice("--missing-label", label, known_labels)

    columns, partly_labeled = {}, []
    for name, raw_column in frame.items():
        labels = labels_by_column.get(name, {})
        column = _restore_type(raw_column, metadata.readstat_variable_types[name])
        missing_codes = [code for code, label in labels.items() if label in missing_labels]
        if missing_codes:
            column = column.mask(column.isin(missing_codes))
        if labels and name not in codes and column.dtype.kind != "M":
            column, is_ambiguous = apply_value_labels(column, labels)
            if is_ambiguous:
                partly_labeled.append(name)
        columns[name] = column
    if partly_labeled:
        emit_warning(
            f"Only some values have labels in {format_items(partly_labeled)}, so those columns are "
            "read as text. To use one as numbers, give --missing-label LABEL for a label that "
            "means no answer, or --codes COLUMN if its labelled codes are real values.",
            DataWarning,
        )
    result = pd.DataFrame(columns)
    if file_format.program.startswith("SAS"):
        _warn_of_sas_formats(result, metadata.original_variable_types, codes)
    return result


def _read_raw(path: Path, file_format: FileFormat, encoding: str | None) -> tuple[Any, Any]:
    """The data, with every declared missing value as NaN, and pyreadstat's metadata."""
    import pyreadstat

    read_file = getattr(pyreadstat, file_format.reader_name)
    if encoding and not file_format.accepts_encoding:
        raise ArgumentError(f"--encoding does not apply to {path.suffix} files. Leave it out.")
    options = {"encoding": encoding} if encoding else {}
    try:
        _, metadata = read_file(path, metadataonly=True, **options)
        display_formats = set(filter(None, metadata.original_variable_types.values()))
        return read_file(
            path,
            dates_as_pandas_datetime=True,
            extra_date_formats=list(filter(_DATE_FORMAT.fullmatch, display_formats)),
            extra_datetime_formats=list(filter(_TIMESTAMP_FORMAT.fullmatch, display_formats)),
            **options,
        )
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        OverflowError,
        ValueError,
    ) as error:
        hint = " If the cause is its text, give --encoding." * file_format.accepts_encoding
        raise DataError(
            f"Cannot read {path.name!r} in the {file_format.program} format: {error}.{hint}"
        ) from error


def _restore_type(column: pd.Series, storage_type: str) -> pd.Series:
    """Undo pyreadstat's conversions: it widens float32, and boxes nullable integers."""
    if storage_type == "string":  # these programs store missing text as blank
        text = column.map(normalize_text, na_action="ignore")
        return text.mask(text == "")
    if pd.api.types.infer_dtype(column) not in ("integer", "integer-na", "floating", "empty"):
        return column  # dates and times
    values = downcast_to_integers(column.to_numpy(dtype=float, na_value=np.nan))
    is_float32 = storage_type == "float" and values.dtype.kind == "f"
    return pd.Series(values.astype(np.float32) if is_float32 else values)


def _warn_of_sas_formats(
    frame: pd.DataFrame, display_formats: dict[str, str | None], codes: Collection[str]
) -> None:
    """Name numeric columns with a user-defined format, whose labels SAS keeps in another file."""
    names = [
        name
        for name in frame.select_dtypes("number")
        if name not in codes and not _SAS_NUMBER_FORMAT.fullmatch(display_formats[name] or "")
    ]
    if names:
        emit_warning(
            f"The SAS formats of {format_items(names)} are not defined in this file, so those "
            f"columns are read as numbers. Write C({names[0]}) for codes of categories, or give "
            "--codes COLUMN to confirm numbers.",
            DataWarning,
        )
