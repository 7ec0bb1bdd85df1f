"""Read files as one table.

`files` opens each as a `Part`, `join` chooses the columns and stacks the parts' numbers, and the
resulting `Sheet` keeps the parts, so that their rows can be written out as they came.
"""

import argparse
from collections.abc import Sequence
from typing import Any

from robustcore.cli._read.codes import Codes
from robustcore.cli._read.files import FORMATS, open_parts
from robustcore.cli._read.join import joined
from robustcore.cli._read.request import Request
from robustcore.cli._read.sheet import Sheet

__all__ = ["Request", "Sheet", "add_arguments", "read"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    names: dict[str, Any] = {"action": "append", "default": [], "metavar": "A,B"}
    add("--columns", **names, help="use only these columns; * is a wildcard")
    add("--exclude", **names, help="leave these columns out")
    add("--missing", **names, help="codes that stand for no value, such as -999,-200")
    add("--format", choices=FORMATS, help="by default from the file's name, or else csv")
    add("--array", metavar="NAME", help="which array of an .npz file")
    add("--sheet", metavar="NAME", help="which sheet of a workbook; by default the first table")
    add("--delimiter", metavar="CHAR", help="between cells, or 'tab'; by default detected")
    add("--decimal", choices=("point", "comma"), help="the decimal mark; by default detected")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--skip", type=int, default=0, metavar="N", help="ignore the first N lines")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16; by default UTF-8")
    add("--lenient", action="store_true", help="count a word in a numeric column as missing")


def read(
    sources: Sequence[str], options: argparse.Namespace, request: Request | None = None
) -> Sheet:
    """The rows of the files and folders `sources`, in that order. "-" is standard input."""
    codes = Codes(options.missing)
    parts, notes = open_parts(sources, options, codes)
    return joined(parts, request or Request(options.columns, options.exclude), codes, notes)
