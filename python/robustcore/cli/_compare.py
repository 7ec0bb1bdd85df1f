"""Test whether two tables, or two groups of one table's rows, have the same mean."""

import argparse
import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore import Comparison, compare
from robustcore._common.checks import number
from robustcore._common.files import json_text, printable
from robustcore._compare.result import LEVEL
from robustcore.cli import _read
from robustcore.cli._mean import labelled_groups
from robustcore.cli._mean_text import remarks
from robustcore.cli._names import distinct, shortened
from robustcore.cli._outputs import check_outputs, saved_figure
from robustcore.cli._read import Request, Sheet

_COLUMNS_SHOWN, _COLUMNS_DRAWN = 25, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="A and B; or with --by, the parts of one table")
    add("--by", action="append", default=[], metavar="COLUMN", help="it tells A's rows from B's")
    add(
        "--groups",
        nargs=2,
        metavar=("A", "B"),
        help="which values of --by; by default the only two",
    )
    add("--confidence", type=float, default=1 - LEVEL, help="of the intervals; by default 0.95")
    add("--cells", action="store_true", help="leave out missing and wild cells one by one")
    add("--plot", metavar="OUT.png", help="draw the columns that differ most")
    add("--json", action="store_true", help="print a JSON object")
    add("--seed", type=int, default=0, help="by default 0")
    add("--threads", type=int, metavar="N", help="by default all cores")
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str:
    number(args.confidence, "--confidence", 0, 1, "()")
    if not args.by and (len(args.files) != 2 or args.groups):
        raise ValueError("compare takes two files, or one table and --by")
    check_outputs(args.files, plot=args.plot)
    sheet = _read.read(args.files, args, Request(args.columns, args.exclude + args.by))
    names, rows = _by_label(sheet, args) if args.by else _by_file(sheet, args)
    result = _compared(sheet, names, rows, args)
    result = replace(result, column_names=tuple(distinct(map(shortened, sheet.names))))
    first, second = distinct(shortened(name or '""') for name in names)
    if args.plot:
        from robustcore.plot._compare import draw
        from robustcore.plot._style import axes

        with saved_figure(args.plot, panels=1) as figure:
            figure.set_figwidth(1.4 * figure.get_figwidth())
            draw(result, (first, second), _COLUMNS_DRAWN, axes(figure.subplots()))
    if args.json:
        return json_text(_report(sheet, result, names, rows if args.by else None, args.confidence))
    notes = remarks({"skipped_columns": sheet.skipped, "notes": sheet.notes})
    table = result._table((first, second), _COLUMNS_SHOWN, args.confidence)
    told = [result._verdict(), *result._losses((first, second)), *notes]
    return "\n".join([*map(printable, told), "", *table])


def _by_file(sheet: Sheet, args: argparse.Namespace) -> tuple[list[str], list[np.ndarray]]:
    """The two were read as one table, so that their columns are matched and chosen alike."""
    split = sum(part.n_rows for part in sheet.parts if part.source == 0)
    names = ["standard input" if name == "-" else name for name in args.files]
    return names, np.split(np.arange(len(sheet.X)), [split])


def _by_label(sheet: Sheet, args: argparse.Namespace) -> tuple[list[str], list[np.ndarray]]:
    numbers, labels = labelled_groups(sheet, args.by)
    present = ", ".join(repr(shortened(label)) for label in labels[:8])
    names = args.groups or [label for label in labels if label]
    if len(names) != 2:
        advice = "; choose with --groups" * (len(names) > 2)
        raise ValueError(f"--by must have two values, but has {len(names)} ({present}){advice}")
    if names[0] == names[1] or not set(names) <= set(labels):
        raise ValueError(f"--groups must name two different values of --by, which has {present}")
    rows = [np.flatnonzero(numbers == labels.index(name)) for name in names]
    if others := len(numbers) - sum(map(len, rows)):
        sheet.notes.append(f"rows in neither group, ignored: {others}")
    return names, rows


def _compared(
    sheet: Sheet, names: list[str], rows: list[np.ndarray], args: argparse.Namespace
) -> Comparison:
    for name, own in zip(names, rows, strict=True):
        if len(own) < 2:
            raise ValueError(f"{name!r} has {len(own)} of the 2 rows that each side needs")
    A, B = (sheet.X[own] for own in rows)

    def reworded(message: object) -> str:
        text = str(message).replace("cells=True", "--cells")
        return re.sub(r"\b[AB]\b", lambda side: repr(names["AB".index(side[0])]), text, count=1)

    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = compare(A, B, cells=args.cells, seed=args.seed, n_threads=args.threads)
    except ValueError as error:
        raise ValueError(reworded(error)) from error
    sheet.notes += [reworded(warning.message) for warning in caught]
    return result


def _report(
    sheet: Sheet,
    result: Comparison,
    names: list[str],
    rows: list[np.ndarray] | None,
    confidence: float,
) -> dict[str, Any]:
    """`rows` are the sides' places in the one table, if they came from one."""

    def named(*values: np.ndarray) -> dict[str, Any]:
        cells = values[0] if len(values) == 1 else np.column_stack(values)
        return dict(zip(sheet.names, cells.tolist(), strict=True))

    sides = []
    for k, lost in enumerate(result.outliers):
        outliers = np.flatnonzero(lost) if rows is None else rows[k][lost]
        side = {"name": names[k], "n_rows": len(lost), "outliers": outliers.tolist()}
        side["mean"] = named(result.means[k])
        if result.cell_counts is not None:
            side["cell_counts"] = named(result.cell_counts[k])
        sides.append(side)
    return {
        "pvalue": result.pvalue,
        "pvalues": named(result.pvalues),
        "difference": named(result.difference),
        "standard_error": named(result.standard_error),
        "confidence": confidence,
        "interval": named(*result.interval(confidence)),
        "sides": sides,
        "loss_pvalue": result.loss_pvalue,
        "uneven_loss": result.uneven_loss,
        "skipped_columns": sheet.skipped,
        "notes": sheet.notes,
    }
