"""Parsing of date columns whose format is unambiguous."""

import contextlib
import re
from typing import Any

import pandas as pd

from bayescount.errors import DataWarning, emit_warning
from bayescount.files.cells import NUMERIC_MISSING_TOKENS, format_cell

# A pattern that every cell must match, and the date formats that can produce it.
_FORMATS_BY_PATTERN = {
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?": ["ISO8601"],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?([/-])\d\d?\1\d{4}": ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?[ -]?[A-Za-z]{3,9}[ -]?\d{4}": ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y"],
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
}


def parse_dates(cells: list[Any], name: str) -> pd.Series | None:
    """Parse the column `name`. Return None unless all its cells are unambiguous dates."""
    nonmissing = set(cells) - NUMERIC_MISSING_TOKENS
    for pattern, date_formats in _FORMATS_BY_PATTERN.items():
        if not nonmissing or not all(
            re.fullmatch(pattern, format_cell(cell)) for cell in nonmissing
        ):
            continue
        text = pd.Series([cell.removesuffix("Z") if cell in nonmissing else None for cell in cells])
        candidates = []
        for date_format in date_formats:
            with contextlib.suppress(ValueError):
                candidates.append(pd.to_datetime(text, format=date_format))
        if candidates and all(candidate.equals(candidates[0]) for candidate in candidates):
            return candidates[0]
        if candidates:
            emit_warning(
                f"The dates in column {name!r}, such as {min(nonmissing)!r}, could have the day or "
                "the month first, so they are read as labels. To use them as time, write them as "
                "YYYY-MM-DD.",
                DataWarning,
            )
    return None
