"""Reading the rows of one worksheet."""

from pathlib import Path
from typing import Any

from bayescount.errors import DataError, DataWarning, emit_warning, format_items, format_suggestion
from bayescount.files.cells import Row, normalize_text

_MIN_ROUNDED_NUMBER = 1e15  # spreadsheets keep 15 significant digits


def read_sheet_rows(path: Path, sheet: str | int | None) -> list[Row]:
    """Read the sheet with the name or number `sheet`. If None, read the only non-empty sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    supports_merged_cells = path.suffix.lower() != ".ods"  # calamine raises an error for those
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells)
                for name in workbook.sheet_names
            }
    except (OSError, CalamineError) as error:
        raise DataError(
            f"Cannot read {path.name!r} as a workbook: {error}. If it is really text, give it the "
            "extension .csv."
        ) from error
    if sheet is None:
        nonempty_names = [name for name, cells in sheets.items() if cells.height]
        if len(nonempty_names) > 1:
            raise DataError(
                f"Several sheets hold data: {format_items(nonempty_names)}. Choose one with "
                "--sheet."
            )
        sheet = (nonempty_names or list(sheets))[0]
    choices = {str(number): cells for number, cells in enumerate(sheets.values(), 1)} | sheets
    if str(sheet) not in choices:
        raise DataError(
            f"--sheet: there is no sheet {sheet!r}. {format_suggestion(sheet, list(sheets))}"
        )

    def normalize_cell(cell: Any) -> Any:
        return cell if type(cell) in (int, float) else normalize_text(str(cell))

    selected_sheet = choices[str(sheet)]
    grid = selected_sheet.to_python(skip_empty_area=False)
    rows = [
        Row(line_number, list(map(normalize_cell, cells)))
        for line_number, cells in enumerate(grid, 1)
    ]
    if supports_merged_cells:
        _fill_merged_labels(rows, selected_sheet.merged_cell_ranges or [])
    _warn_of_rounded_numbers(rows)
    return rows


def _fill_merged_labels(rows: list[Row], merged_ranges: list[Any]) -> None:
    """Repeat text that is merged down one column in each row of data that it spans.

    A merged number is not repeated: it may be a total over those rows.
    """
    for (first_row, column), (last_row, last_column) in merged_ranges:
        spanned_rows = rows[first_row : last_row + 1]
        if column != last_column or not spanned_rows or column >= len(spanned_rows[0].cells):
            continue
        if isinstance(label := spanned_rows[0].cells[column], str):
            for row in spanned_rows:
                if row.nonempty_count:
                    row.cells[column] = label


def _warn_of_rounded_numbers(rows: list[Row]) -> None:
    for row in rows:
        for column_number, cell in enumerate(row.cells, 1):
            if not isinstance(cell, str) and abs(cell) >= _MIN_ROUNDED_NUMBER:
                emit_warning(
                    f"Line {row.line_number}, column {column_number} holds the number {cell:.0f}, "
                    "and a workbook keeps only 15 digits. If these are identifiers, distinct ones "
                    "may have collided: export them again as text.",
                    DataWarning,
                )
                return
