"""Open files, folders and standard input as parts, each by its format."""

import argparse
import gzip
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from robustcore._common.checks import integer
from robustcore.cli._read import folder
from robustcore.cli._read.arrays import ArrayPart
from robustcore.cli._read.codes import Codes
from robustcore.cli._read.part import Part, blaming

FORMATS = ("csv", "tsv", "xlsx", "jsonl", "parquet", "npy", "npz")
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl"}
_SUFFIXES |= dict.fromkeys((".xlsm", ".xls", ".ods"), "xlsx")
_FOREIGN_SUFFIXES = (".json", ".pkl", ".feather", ".h5", ".zip")


def open_parts(
    sources: Sequence[str], options: argparse.Namespace, codes: Codes
) -> tuple[list[Part], list[str]]:
    """The parts, and notes on the folders among `sources`."""
    parts: list[Part] = []
    notes: list[str] = []
    for place, source in enumerate(sources):
        with blaming(source):
            kind = _format(source, options)
            files: list[folder.Member] = [(source, {})]
            if kind == "parquet" and os.path.isdir(source):
                files = folder.members(source, notes)
            elif kind == "parquet" and len(sources) > 1:
                folder.refuse_versioned(Path(source).resolve().parent)
        for path, partition in files:
            with blaming(path):
                parts.append(_open(path, kind, options, codes, partition))
            parts[-1].source = place
    _refuse_repeats([part.path for part in parts])
    return parts, notes


def _format(source: str, options: argparse.Namespace) -> str:
    suffix = Path(source.lower().removesuffix(".gz")).suffix
    is_parquet = os.path.isdir(source) or folder.PARQUET_NAME.search(source)
    kind = options.format or ("parquet" if is_parquet else _SUFFIXES.get(suffix, "csv"))
    if options.format is None and suffix in _FOREIGN_SUFFIXES:
        raise ValueError(f"cannot read {suffix} files; --format takes {', '.join(FORMATS)}")
    # An option that was ignored would leave in rows that are meant to be left out.
    if integer(options.skip, "--skip") and kind in ("parquet", "npy", "npz"):
        raise ValueError(f"--skip is for text and workbooks, not for {kind}")
    for option, owner in (("array", "npz"), ("sheet", "xlsx")):
        if getattr(options, option) is not None and kind != owner:
            raise ValueError(f"--{option} is for {owner}, not for {kind}")
    return kind


def _open(
    path: str, kind: str, options: argparse.Namespace, codes: Codes, partition: folder.Partition
) -> Part:
    if kind in ("npy", "npz"):
        return ArrayPart(path, path if _is_plain(path) else _content(path), options.array)
    # These need the extra.
    from robustcore.cli._read import delimited, workbook
    from robustcore.cli._read.cells import Cells
    from robustcore.cli._read.json_lines import JsonPart
    from robustcore.cli._read.parquet import ParquetPart
    from robustcore.cli._read.text import TextPart

    if kind == "parquet":
        # pandas calls a file .parquet.gz when only the pages within it are compressed.
        in_place = _is_plain(path) or (os.path.isfile(path) and folder.starts_as_parquet(path))
        return ParquetPart(path, None if in_place else _content(path).getvalue(), partition)
    if kind == "jsonl":
        return JsonPart(path, _lines(path, options.encoding), options, codes)
    notes: list[str] = []
    skip, decimal, delimiter = options.skip, options.decimal, None
    if kind == "xlsx":
        records = workbook.records(_content(path), options.sheet, skip, decimal, notes)
    else:
        lines = _lines(path, options.encoding)
        delimiter = delimited.delimiter(lines, skip, options.delimiter, decimal)
        records = delimited.records(lines, delimiter, skip, notes)
    cells = Cells(records, delimiter, decimal, codes.words)
    return TextPart(path, cells, options.header, options.lenient, notes)


def _is_plain(path: str) -> bool:
    return path != "-" and os.path.isfile(path) and not path.lower().endswith(".gz")


def _content(source: str) -> io.BytesIO:
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    return io.BytesIO(gzip.decompress(content) if source.lower().endswith(".gz") else content)


def _lines(source: str, encoding: str) -> list[str]:
    try:
        return io.TextIOWrapper(_content(source), encoding, newline="").readlines()
    except UnicodeError as error:
        raise ValueError(
            "not text in the expected encoding; pass --encoding (such as cp1252 or utf-16), or "
            f"--format if it is not text ({error})"
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is not a text encoding") from error


def _refuse_repeats(paths: list[str]) -> None:
    seen: dict[str, str] = {}
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise ValueError(f"{seen[real]} and {path} are one file, whose rows would count twice")
        seen[real] = path
