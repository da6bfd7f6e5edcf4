"""Decoding of delimited text files, separator detection and splitting into rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bayescount.errors import ArgumentError, DataError, format_items
from bayescount.files.cells import SAMPLE_ROW_COUNT, Row, normalize_text

_SEPARATORS = ",;\t|"


def read_text(path: Path, encoding: str | None) -> str:
    """The file's text, without a byte-order mark."""
    hint = (
        "Name its encoding: --encoding cp1252 for a CSV file from Excel on Windows in western "
        "Europe or the Americas, or --encoding utf-16 for its 'Unicode text'."
    )
    problem = f"{path.name!r} is not {encoding or 'UTF-8'} text"
    try:
        text = path.read_text(encoding=encoding or "utf-8")
    except UnicodeError as error:
        raise DataError(f"{problem} ({error}). {hint}") from error
    except LookupError:
        raise ArgumentError(f"There is no text encoding {encoding!r}. {hint}") from None
    except OSError as error:
        raise DataError(f"Cannot read {path.name!r}: {error.strerror}.") from error
    if "\0" in text:
        raise DataError(f"{problem}: it holds null characters. {hint}")
    return text.removeprefix("\ufeff")


def parse_delimited_rows(
    text: str, separator: str | None, skip_rows: int | None
) -> tuple[list[Row], str]:
    """Split `text` into rows. Also return the separator, which is detected if None.

    `pandas.read_csv` would pad a short row with missing values, and does not report line numbers.
    """
    if declared := re.match(r'"?sep=(.)"?.*\n', text):  # Excel's own convention
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    if separator in ("tab", "\\t"):
        separator = "\t"
    elif separator is None:
        separator = _detect_separator(text, skip_rows)
    elif len(separator) != 1 or separator in '"\r\n':
        raise ArgumentError(f"--separator must be one character, or 'tab', not {separator!r}.")
    return list(_iter_rows(text, separator, skip_rows, strict=True)), separator


def _iter_rows(text: str, separator: str, skip_rows: int | None, strict: bool) -> Iterator[Row]:
    lines = itertools.islice(io.StringIO(text), skip_rows, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line_number = first_line_number = (skip_rows or 0) + 1
    try:
        for cells in reader:
            yield Row(line_number, list(map(normalize_text, cells)))
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        if strict:
            raise DataError(
                f"The quotation marks from line {line_number} on are unbalanced ({error}). "
                f"Correct them, or give --separator if the separator is not {separator!r}."
            ) from error


def _detect_separator(text: str, skip_rows: int | None) -> str:
    """The separator that gives the most rows the same field count, from the earliest line.

    A tie raises DataError, where `csv.Sniffer` would silently choose one.
    """
    scores = {}
    for separator in _SEPARATORS:
        sample = itertools.islice(
            _iter_rows(text, separator, skip_rows, strict=False), SAMPLE_ROW_COUNT
        )
        rows = [row for row in sample if row.nonempty_count]
        field_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if field_counts:
            field_count, row_count = field_counts.most_common(1)[0]
            scores[separator] = (
                row_count,
                next(-row.line_number for row in rows if len(row.cells) == field_count),
            )
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise DataError(
            f"The fields could be separated by any of {format_items(best)}. Choose with "
            "--separator."
        )
    return best[0] if best else ","
