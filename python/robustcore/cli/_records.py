"""Split text, JSON Lines and workbooks into rows of text, each with its line in the file."""

import csv
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from robustcore._common.extras import needs_extra

Records = Iterator[tuple[int, list[str]]]

_LONGEST_CELL = 1 << 24
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 2000
_NUMERAL = re.compile(r"[-+\u2212]?(\d+([.,'\u2019\s]\d{3})*)?[.,]?\d+([eE][-+]?\d+)?")


def delimiter(lines: list[str], skip: int, stated: str | None, decimal: str | None) -> str:
    """The stated one, or that under which most of the first lines' text is in numbers.

    Sniffers look for rows of equal length instead, so titles and decimal commas fool them.
    """
    csv.field_size_limit(_LONGEST_CELL)
    if stated is not None:
        if len(stated) != 1 and stated not in ("tab", r"\t"):
            raise ValueError(f"--delimiter must be one character or 'tab', not {stated!r}")
        return stated if len(stated) == 1 else "\t"
    sample = [line[:_SAMPLE_CHARACTERS] for line in lines[skip : skip + _SAMPLE_LINES]]

    def in_numbers(delimiter: str) -> int:
        rows = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
        cells = (cell.strip() for row in rows if len(row) > 1 for cell in row)
        return sum(map(len, filter(_NUMERAL.fullmatch, cells)))

    # Only quotes let a comma serve as both.
    taken = decimal == "comma" and not any('"' in line for line in lines)
    best = max(";\t|" if taken else ",;\t|", key=in_numbers)
    for k, text in enumerate(map(str.strip, sample), skip + 1):
        if " " in text and _NUMERAL.fullmatch(text) and not in_numbers(best):
            problem = "could be one number or several; pass --delimiter ' ' or --delimiter ';'"
            raise ValueError(f"line {k}: {text!r} {problem}")
    spaced = (cells for cells in map(str.split, sample) if len(cells) > 1)
    if not in_numbers(best) and any(all(map(_NUMERAL.fullmatch, cells)) for cells in spaced):
        return " "
    return best


def delimited(lines: list[str], delimiter: str, skip: int, notes: list[str]) -> Records:
    # With a spare line, a quote that is never closed always makes a row of several lines.
    lines, start, merged = [*lines[skip:], "\n"], 0, []
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            # A stray quote does no harm within one line. Across lines it swallows rows.
            if len(span := lines[start : reader.line_num]) > 1:
                next(csv.reader(span, reader.dialect, strict=True))
                if all(line.count(delimiter) == len(row) - 1 for line in span):
                    merged.append(f"{skip + start + 1} to {skip + reader.line_num}")
            yield skip + start + 1, row
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {skip + start + 1} leaves a quote open ({error})") from error
    if merged:
        notes.append(f"quotes join lines {merged[0]} into one row ({len(merged)} such in all)")


def json_lines(lines: list[str], skip: int, decimal: str | None) -> Records:
    """A row for each record, and then the row of names, as line 0.

    Arrow's own reader refuses the NaN that Python writes, and names no line.
    """
    number = (lambda digits: digits.replace(".", ",")) if decimal == "comma" else str
    decode = json.JSONDecoder(parse_float=number, parse_int=str).decode
    names: dict[str, None] = {}
    for line, text in enumerate(lines[skip:], skip + 1):
        try:
            cells = dict(_flat(decode(text), "")) if text.strip() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {line} is not JSON ({getattr(error, 'msg', error)})") from error
        if text.lstrip().startswith("[") and "{" in text:
            raise ValueError(f"line {line} holds a list of records; each needs a line of its own")
        names |= dict.fromkeys(cells)
        yield line, [cells.get(name, "null") for name in names if cells]
    yield 0, list(names)


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for k, item in enumerate(value):
            yield from _flat(item, f"{name}[{k}]")
    else:
        yield name or "0", "null" if value is None else str(value)


def workbook(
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
    mark = "," if decimal == "comma" else "."
    # An empty sheet gives one empty row, as an empty text file does.
    for line, row in enumerate(rows or [[]], (sheet.start or (0, 0))[0] + 1):
        yield line, [_spelt(cell, mark) for cell in row if line > skip]


def _spelt(cell: object, mark: str) -> str:
    return repr(cell).removesuffix(".0").replace(".", mark) if type(cell) is float else str(cell)
