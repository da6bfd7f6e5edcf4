"""Classification and parsing of the cells of a text file or a worksheet."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

SAMPLE_ROW_COUNT = 200  # rows used to detect a file's layout
DECIMAL_MARKS = (".", ",")

# 'None', 'null' and '-' are excluded: they are often level names, or mean 0.
MISSING_TOKENS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N"}
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {".", "?", "na", "null"}
# Parsed as numbers, 007 would collide with 7, and long identifiers with each other.
_IDENTIFIER = re.compile(r"0\d+|[-+]?\d{16,}")
_THOUSANDS_SEPARATORS = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[-+]?\d+)?|[-+]?inf",
        re.IGNORECASE | re.ASCII,
    )
    for mark, separators in _THOUSANDS_SEPARATORS.items()
}
_FLOAT_TRANSLATIONS = {
    mark: str.maketrans(f"{mark}\u2212", ".-", separators)
    for mark, separators in _THOUSANDS_SEPARATORS.items()
}


class Row(NamedTuple):
    """One row of a text file or of a sheet."""

    line_number: int  # 1-based, as in an editor or a spreadsheet
    cells: list[Any]  # text, or a workbook's numbers

    @property
    def nonempty_count(self) -> int:
        """The number of non-empty cells."""
        return len(self.cells) - self.cells.count("")


def normalize_text(cell: str) -> str:
    """Strip surrounding whitespace, and normalise to Unicode NFC."""
    # Some programs write accents as combining characters, which a typed formula would not match.
    return unicodedata.normalize("NFC", cell.strip())


def format_cell(cell: Any) -> str:
    """Return a string unchanged, or format a workbook's number as a spreadsheet displays it."""
    if isinstance(cell, str):
        return cell
    return str(int(cell)) if float(cell).is_integer() else f"{cell:.15g}"


def is_number(cell: Any) -> bool:
    """Whether `cell` is a number under either decimal mark."""
    return not isinstance(cell, str) or any(
        pattern.fullmatch(cell) for pattern in _NUMBER_PATTERNS.values()
    )


def is_numeric_column(cells: Iterable[Any]) -> bool:
    """Whether `cells` has at least one number, and otherwise only missing values."""
    nonmissing = set(cells) - NUMERIC_MISSING_TOKENS
    return bool(nonmissing) and all(map(is_number, nonmissing))


def parse_numbers(cells: set[Any]) -> dict[str, dict[Any, float]]:
    """Return {decimal mark: {cell: value}} for each mark that parses all non-missing `cells`."""
    numeric_cells = {cell: cell for cell in cells if not isinstance(cell, str)}
    text_cells = cells - numeric_cells.keys() - NUMERIC_MISSING_TOKENS
    if not (text_cells or numeric_cells) or any(map(_IDENTIFIER.fullmatch, text_cells)):
        return {}
    return {
        mark: numeric_cells
        | {cell: float(cell.translate(_FLOAT_TRANSLATIONS[mark])) for cell in text_cells}
        for mark, pattern in _NUMBER_PATTERNS.items()
        if all(map(pattern.fullmatch, text_cells))
    }
