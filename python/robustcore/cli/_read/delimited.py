"""Split delimited text into rows, each with its line in the file."""

import csv
import re

from robustcore.cli._read.cells import Records

_LONGEST_CELL = 1 << 24
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 2000
_NUMERAL = re.compile(r"[-+\u2212]?(\d+([.,'\u2019\s]\d{3})*)?[.,]?\d+([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"\s*[-+\u2212]?\d+([.'\u2019 \u00a0]\d{3})*,\d+([eE][-+]?\d+)?\s*")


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
    if best == "," and decimal is None:
        _refuse_decimal_commas(lines, skip)
    if _is_spaced(sample, best) and in_numbers(" ") > in_numbers(best):
        return " "
    for k, text in enumerate(map(str.strip, sample), skip + 1):
        if " " in text and _NUMERAL.fullmatch(text) and not in_numbers(best):
            problem = "could be one number or several; pass --delimiter ' ' or --delimiter ';'"
            raise ValueError(f"line {k}: {text!r} {problem}")
    spaced = (cells for cells in map(str.split, sample) if len(cells) > 1)
    if not in_numbers(best) and any(all(map(_NUMERAL.fullmatch, cells)) for cells in spaced):
        return " "
    return best


def _refuse_decimal_commas(lines: list[str], skip: int) -> None:
    """A lone column of 1,5 and 2,25 also reads as two columns of integers."""
    split = [(k, line) for k, line in enumerate(lines[skip:], skip + 1) if "," in line]
    if split and all(_DECIMAL_COMMA.fullmatch(line) for _, line in split):
        raise ValueError(
            f"line {split[0][0]}: {split[0][1].strip()!r} could be one number or two; pass "
            "--decimal comma for one, or --delimiter , for two"
        )


def _is_spaced(sample: list[str], rival: str) -> bool:
    """Whether spaces split the rows evenly and `rival` splits no header, as in R's tables."""
    rows = csv.reader(filter(None, map(str.strip, sample)), delimiter=" ", skipinitialspace=True)
    first, others = next(rows, [""]), list(rows)
    lengths = set(map(len, others))
    if len(lengths) != 1 or any(_NUMERAL.fullmatch(" ".join(row)) for row in others):
        return False
    is_named = '" "' in sample[0] or not any(rival in cell for cell in first)
    return is_named and lengths <= {len(first), len(first) + 1}


def records(lines: list[str], delimiter: str, skip: int, notes: list[str]) -> Records:
    # With a spare line, a quote that is never closed always makes a row of several lines.
    lines, start, merged = [*lines[skip:], "\n"], 0, []
    # Spaces before a cell are the user's text, unless they pad a quote.
    padding = re.compile(f'(^|{re.escape(delimiter)}) +"')
    padded = delimiter == " " or any(' "' in line and padding.search(line) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded)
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
