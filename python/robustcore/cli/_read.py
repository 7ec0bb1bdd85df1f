"""Read a table from a file or from standard input."""

import argparse
import gzip
import io
import os
import re
import sys
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from robustcore._common.checks import integer
from robustcore.cli import _records
from robustcore.cli._numpy import read_array
from robustcore.cli._sheet import Request, Sheet

FORMATS = ("csv", "tsv", "xlsx", "jsonl", "parquet", "npy", "npz")
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".pq": "parquet", ".ndjson": "jsonl"}
_SUFFIXES |= dict.fromkeys((".xlsm", ".xls", ".ods"), "xlsx")
_FOREIGN_SUFFIXES = (".json", ".pkl", ".feather", ".h5", ".zip")
_DAMAGE = (ValueError, TypeError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)
_DATE_NAME = re.compile(r"(?<![a-z])(date|datum|fecha|day|dob|time|timestamp|datetime)s?(?![a-z])")
# The years 1927 to 2064, as spreadsheets count days.
_DAY_NUMBERS = (10_000, 60_000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    names: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    add("--columns", **names, help="use only these columns; * is a wildcard")
    add("--exclude", **names, help="leave these columns out, such as a numeric id")
    add("--format", choices=FORMATS, help="by default from the file's name, or else csv")
    add("--array", metavar="NAME", help="which array of an .npz file")
    add("--sheet", metavar="NAME", help="which sheet of a workbook; by default the first table")
    add("--delimiter", metavar="CHAR", help="between cells, or 'tab'; by default detected")
    add("--decimal", choices=("point", "comma"), help="the decimal mark; by default detected")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--skip", type=int, default=0, metavar="N", help="ignore the first N lines")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16; by default UTF-8")
    add("--lenient", action="store_true", help="count a word in a numeric column as missing")


def read(source: str, options: argparse.Namespace, request: Request | None = None) -> Sheet:
    """The table in the file or folder `source`, or on standard input if that is "-"."""
    try:
        request = request or Request(options.columns, options.exclude)
        sheet = _read(source, _format(source, options), options, request)
    except _DAMAGE as error:
        raise ValueError(f"{'standard input' if source == '-' else source}: {error}") from error
    _warn_of_dates(sheet)
    return sheet


def _format(source: str, options: argparse.Namespace) -> str:
    suffix = Path(source.lower().removesuffix(".gz")).suffix
    kind = options.format or ("parquet" if os.path.isdir(source) else _SUFFIXES.get(suffix, "csv"))
    if options.format is None and suffix in _FOREIGN_SUFFIXES:
        raise ValueError(f"cannot read {suffix} files; --format takes {', '.join(FORMATS)}")
    # An option that was ignored would leave in rows that are meant to be left out.
    if integer(options.skip, "--skip") and kind in ("parquet", "npy", "npz"):
        raise ValueError(f"--skip is for text and workbooks, not for {kind}")
    for option, owner in (("array", "npz"), ("sheet", "xlsx")):
        if getattr(options, option) is not None and kind != owner:
            raise ValueError(f"--{option} is for {owner}, not for {kind}")
    return kind


def _read(source: str, kind: str, options: argparse.Namespace, request: Request) -> Sheet:
    if kind in ("npy", "npz"):
        plain = source != "-" and os.path.isfile(source) and not source.lower().endswith(".gz")
        return read_array(source if plain else _content(source), options.array, request)
    # These need the extra.
    from robustcore.cli._cells import Cells
    from robustcore.cli._layout import Layout
    from robustcore.cli._parquet import read_parquet

    if kind == "parquet":
        return read_parquet(Path(source) if os.path.isdir(source) else _content(source), request)
    notes: list[str] = []
    skip, decimal, header, delimiter = options.skip, options.decimal, options.header, None
    if kind == "xlsx":
        records = _records.workbook(_content(source), options.sheet, skip, decimal, notes)
    elif kind == "jsonl":
        records, header = _records.json_lines(_lines(source, options.encoding), skip, decimal), True
    else:
        lines = _lines(source, options.encoding)
        delimiter = _records.delimiter(lines, skip, options.delimiter, decimal)
        records = _records.delimited(lines, delimiter, skip, notes)
    return Layout(Cells(records, delimiter, decimal), header, notes).sheet(request, options.lenient)


def _content(source: str) -> io.BytesIO:
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    return io.BytesIO(gzip.decompress(content) if source.lower().endswith(".gz") else content)


def _lines(source: str, encoding: str) -> list[str]:
    try:
        return io.TextIOWrapper(_content(source), encoding).readlines()
    except UnicodeError as error:
        raise ValueError(
            "not text in the expected encoding; pass --encoding (such as cp1252 or utf-16), or "
            f"--format if it is not text ({error})"
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is not a text encoding") from error


def _warn_of_dates(sheet: Sheet) -> None:
    low, high = _DAY_NUMBERS
    for j, name in enumerate(sheet.names):
        if _DATE_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()):
            days = sheet.X[np.isfinite(sheet.X[:, j]), j]
            if 2 * np.sum((low < days) & (days < high)) > len(days):
                message = f"column {name!r} looks like a spreadsheet's dates, and counts as numbers"
                warnings.warn(f"{message}; --exclude leaves it out", stacklevel=1)
