"""Split a workbook's sheet into rows of text, each with its row in the sheet."""

from typing import IO, Any

from robustcore._common.extras import needs_extra
from robustcore.cli._read.cells import Records


def records(
    stream: IO[bytes], name: str | None, skip: int, decimal: str | None, notes: list[str]
) -> Records:
    """The sheet called `name`, or else the first visible one with several rows of numbers."""
    with needs_extra("cli"):
        import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        visible = calamine.SheetVisibleEnum.Visible
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        choice = f"--sheet takes {', '.join(map(repr, book.sheet_names))}"
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"no sheet is called {name!r}; {choice}")
        for title in [name] if name else [*titles, *book.sheet_names[:1]]:
            sheet = book.get_sheet_by_name(title)
            rows = sheet.to_python()
            if sum(any(type(cell) in (int, float) for cell in row) for row in rows) > 1:
                break
    except calamine.CalamineError as error:
        raise ValueError(f"not a readable workbook ({error})") from error
    if name is None and len(book.sheet_names) > 1:
        notes.append(f"read the sheet {title!r}; {choice}")
    _fill_merged(rows, sheet)
    mark = "," if decimal == "comma" else "."
    # An empty sheet gives one empty row, as an empty text file does.
    for line, row in enumerate(rows or [[]], (sheet.start or (0, 0))[0] + 1):
        yield line, [_spelt(cell, mark) for cell in row if line > skip]


def _spelt(cell: object, mark: str) -> str:
    return repr(cell).removesuffix(".0").replace(".", mark) if type(cell) is float else str(cell)


def _fill_merged(rows: list[list[Any]], sheet: Any) -> None:
    """A cell that is merged over several rows holds for each, but only the first stores it."""
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        span, j = rows[max(top - first_row, 0) : bottom - first_row + 1], left - first_column
        if top >= first_row and span and 0 <= j < len(span[0]):
            for row in span[1:]:
                if any(cell != "" for cell in row):
                    row[j] = span[0][j]
