"""Detection and validation of the header and the data rows of a file."""

import re
from collections import Counter

from bayescount.errors import DataError, format_items
from bayescount.files.cells import (
    NUMERIC_MISSING_TOKENS,
    SAMPLE_ROW_COUNT,
    Row,
    format_cell,
    is_number,
    is_numeric_column,
)

_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def find_table(rows: list[Row], detect_header: bool) -> tuple[list[str], list[Row]]:
    """Return the column names and the data rows, without titles, footnotes and empty rows."""
    rows = _drop_footnotes(rows)
    if not rows:
        raise DataError("The file is empty, or --skip-rows has skipped all of it.")
    if detect_header:
        rows = rows[_count_title_rows(rows[:SAMPLE_ROW_COUNT]) :]
    header, *body = rows
    if not body:
        raise DataError(f"There are no rows of data below the header in line {header.line_number}.")
    column_count = len(header.cells)
    while not header.cells[column_count - 1] and all(len(row.cells) < column_count for row in body):
        column_count -= 1  # a trailing separator in the header only
    for row in body:
        if len(row.cells) < column_count or any(cell != "" for cell in row.cells[column_count:]):
            raise DataError(
                f"Line {row.line_number} has {len(row.cells)} field(s), but line "
                f"{header.line_number} names {column_count} column(s). Correct that line, "
                "quoting any value that contains the separator; or give --separator, or "
                "--skip-rows if the header is in a later line."
            )
        if row.cells == header.cells:
            raise DataError(f"Line {row.line_number} repeats the header. Delete it.")
    if detect_header:
        _check_header(header, body[:SAMPLE_ROW_COUNT])
    _check_last_row(body)
    return list(map(format_cell, header.cells[:column_count])), body


def _drop_footnotes(rows: list[Row]) -> list[Row]:
    """Drop empty rows, and trailing single-cell text rows that follow an empty row."""
    end = len(rows)
    if any(row.nonempty_count > 1 for row in rows):
        for index in reversed(range(len(rows))):
            row = rows[index]
            if row.nonempty_count > 1 or any(map(is_number, row.cells)):
                break
            if not row.nonempty_count:
                end = index
    return [row for row in rows[:end] if row.nonempty_count]


def _count_title_rows(rows: list[Row]) -> int:
    """Count the leading rows that have too few non-empty cells to be the header."""
    nonempty_columns = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell != ""})
    modal_field_count = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    column_count = min(len(nonempty_columns), modal_field_count)
    for index, row in enumerate(rows):
        starts_empty = row.cells[nonempty_columns[0] :][:1] == [""]
        lacks_only_row_names = starts_empty and row.nonempty_count == column_count - 1
        if 2 * row.nonempty_count > column_count or lacks_only_row_names:
            return index
    return 0


def _check_header(header: Row, body: list[Row]) -> None:
    hint = "If the header is in another line, give the number of lines above it in --skip-rows"
    names = [cell for cell in header.cells if cell != ""]
    columns = list(zip(*(row.cells for row in body), strict=False))
    numeric = [i for i, column in enumerate(columns) if is_numeric_column(column[1:])]
    if numeric and all(is_number(cell) for i, cell in enumerate(header.cells) if i in numeric):
        raise DataError(
            f"Line {header.line_number} holds numbers ({format_items(names, 4)}) instead of column "
            f"names. Add a header line. {hint}; --skip-rows also accepts numbers as names. "
            "If the file is one column with decimal commas, give --separator ';'."
        )
    top_cells = sorted({body[0].cells[i] for i in numeric} - NUMERIC_MISSING_TOKENS, key=str)
    if top_cells and len(body) > 2 and not any(map(is_number, top_cells)):
        raise DataError(
            f"Line {body[0].line_number} holds text ({format_items(top_cells, 4)}) above numeric "
            f"columns, like a second header line or units. Delete it. {hint}."
        )
    word_counts = {len(str(row.cells[0]).split()) for row in (header, *body)}
    if len(header.cells) == 1 and min(word_counts) > 1:
        raise DataError(
            f"The file has one column, {names[0]!r}. If spaces or another character separate its "
            "fields, give that in --separator, as in --separator ' '."
        )


def _check_last_row(body: list[Row]) -> None:
    *other_rows, last_row = body
    for index, cell in enumerate(last_row.cells):
        is_label = isinstance(cell, str) and _SUMMARY_LABEL.fullmatch(cell)
        if is_label and other_rows and all(row.cells[index] != cell for row in other_rows):
            raise DataError(
                f"Line {last_row.line_number} is marked {cell!r}, so it looks like a summary row. "
                "Delete it or, if it is an observation, move it up."
            )
