"""Estimate a table's mean, say which rows were removed, and write the others."""

import argparse
import sys
import warnings
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from robustcore import MeanFit, fit_mean
from robustcore._common.checks import number
from robustcore._common.files import json_text
from robustcore._input.table import as_table
from robustcore._mean.account import Account
from robustcore.cli import _follow, _read, _row_files
from robustcore.cli._mean_report import Labelled, account_of, error_bars, report, steps_of_rows
from robustcore.cli._mean_text import lines
from robustcore.cli._names import distinct, listed, matches, respelt
from robustcore.cli._outputs import Drafts, saved_figure
from robustcore.cli._read import Request, Sheet

# The library's messages name its arguments.
_FLAGS = {"sample_weight": "--weight", "cells=True": "--cells", "with X ": "with the table "}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files = _row_files.add_arguments(parser, "write each row's weight and score")
    add = parser.add_argument
    add("--plot", metavar="OUT.png", help="draw why rows were removed")
    add("--confidence", type=float, help="of the intervals; by default 0.95")
    add("--json", action="store_true", help="print a JSON object")
    add = parser.add_argument_group("the estimator").add_argument
    add("--eps", type=float, help="an upper bound on the corrupted share, below 0.5")
    add("--sigma", type=float, help="an upper bound on the clean spread in any direction")
    add("--reference", metavar="FILE", help="five or more rows that you trust; not averaged in")
    add("--by", action="append", default=[], metavar="A,B", help="a mean for each group of rows")
    add("--weight", metavar="COLUMN", help="weigh each row by this column")
    add("--cells", action="store_true", help="leave out missing and wild cells one by one")
    add("--method", choices=("auto", "filter", "que"), default="auto", help="by default auto")
    add("--seed", type=int, default=0, help="by default 0")
    add("--threads", type=int, metavar="N", help="by default all cores")
    add("--progress", action="store_true", help="show a progress bar")
    _follow.add_arguments(parser, files)
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str | None:
    _follow.check(args)
    _check(args)
    if args.follow:
        _follow.run(args, lambda sheet: _reference(sheet, args))
        return None
    sheet = _read.read(args.files, args, Request(args.columns, args.exclude + args.by, args.weight))
    # A folder's links may lead to an output.
    _row_files.check(args, [part.path for part in sheet.parts], args.plot)
    by = labelled_groups(sheet, args.by) if args.by else None
    reference = None if args.reference is None else _reference(sheet, args)
    fit = _fit(sheet, args, sample_weight=sheet.weights, by=by and by.numbers, reference=reference)
    account = account_of(sheet, fit)
    with Drafts() as drafts:
        if args.plot:
            _draw(drafts.of(args.plot), fit, account, by)
        _write(args, drafts, sheet, fit, account)
        found = report(sheet, fit, account, by, args.eps, args.sigma)
        found |= error_bars(sheet, fit, by, args.confidence or 0.95)
    if args.json:
        return json_text(found)
    return "\n".join(lines(found, sheet.weights is not None, brief=sys.stdout.isatty()))


def _check(args: argparse.Namespace) -> None:
    if args.confidence is not None:
        number(args.confidence, "--confidence", 0, 1, "()")
    if args.reference == "-" and "-" in args.files:
        raise ValueError("FILE and --reference cannot both be standard input")
    if args.by and args.reference is not None:
        raise ValueError("--reference does not work with --by")
    for flag in ("reference", "weight"):
        if args.method != "auto" and getattr(args, flag) is not None:
            raise ValueError(f"--{flag} does not work with --method {args.method}")
    _row_files.check(args, [*args.files, args.reference], args.plot)


def _draw(path: Path, fit: MeanFit, account: Account, by: Labelled | None) -> None:
    from robustcore.plot._fitted import FittedRows
    from robustcore.plot._overview import fill

    rows = FittedRows(fit, account.X, 0)
    rows.names, rows.group_labels = account.names, by and by.labels
    with saved_figure(path, panels=2) as figure:
        fill(figure, rows)


def _write(
    args: argparse.Namespace, drafts: Drafts, sheet: Sheet, fit: MeanFit, account: Account
) -> None:
    steps, removed = steps_of_rows(fit), np.flatnonzero(fit.outliers)
    if args.rows:
        found: dict[str, Iterable] = {
            "weight": map(float, fit.weights),
            "score": map(float, fit.scores),
            "outlier": map(int, fit.outliers),
            "reason": (step.reason if step else "" for step in steps),
        }
        if fit.cells is not None:
            found["cells"] = (", ".join(compress(sheet.names, row)) for row in fit.cells)
        _row_files.write_verdicts(drafts.of(args.rows), sheet, found)
    reasons = {
        # Only the spectral filter takes a row's weight so slowly that no one step lists it.
        "reason": (step.reason if step else "spectral" for step in steps[removed]),
        "detail": (account.of_row(i, steps[i]) for i in removed.tolist()),
    }
    _row_files.write_split(args, drafts, sheet, fit.outliers, reasons, fit.cells)


def labelled_groups(sheet: Sheet, patterns: list[str]) -> Labelled:
    """In the file's order, since as text 10 would sort before 2. Several labels are joined."""
    columns = [sheet.texts(sheet.labels[j]) for j in matches(sheet.labels, patterns)]
    numbers: dict[tuple[str, ...], int] = {}
    keys = (numbers.setdefault(key, len(numbers)) for key in zip(*columns, strict=True))
    return Labelled(np.fromiter(keys, np.intp), distinct(map(", ".join, numbers)))


def _reference(sheet: Sheet, args: argparse.Namespace) -> np.ndarray:
    """The trusted rows, with the table's columns in the table's order."""
    # These say where the table is in its file, and so nothing about another file.
    own = {"format": None, "array": None, "sheet": None, "skip": 0}
    options = argparse.Namespace(**vars(args) | own)
    trusted = _read.read([args.reference], options, Request(like=sheet.names))
    _row_files.check(args, [part.path for part in trusted.parts], args.plot)
    places = {name: j for j, name in enumerate(respelt(trusted.names, sheet.names))}
    if missing := {name: "absent" for name in sheet.names if name not in places}:
        raise ValueError(f"{args.reference} needs all of the table's columns: {listed(missing)}")
    sheet.notes += [f"in the reference: {note}" for note in trusted.notes]
    return trusted.X[:, [places[name] for name in sheet.names]]


def _fit(sheet: Sheet, args: argparse.Namespace, **given: Any) -> MeanFit:
    keys = ("eps", "sigma", "method", "seed", "progress", "cells")
    options = {key: getattr(args, key) for key in keys}
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = fit_mean(sheet.X, n_threads=args.threads, **options, **given)
    except ValueError as error:
        if "cells=True" not in str(error):
            raise ValueError(_with_flags(error)) from error
        rows, counts = as_table(sheet.X).non_finite()
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        raise ValueError(
            f"{rows.sum()} of {len(rows)} rows have a missing or infinite cell, and less than half "
            "of the weight may. Pass --cells, or fill in or --exclude "
            + listed({sheet.names[j]: str(counts[j]) for j in worst})
        ) from None
    for message in (_with_flags(warning.message) for warning in caught):
        # The report lists the rows with a missing cell.
        if not (message.startswith("left out") and "rows of X" in message):
            warnings.warn(message, stacklevel=1)
        elif "--cells" in message:
            sheet.notes.append("--cells would keep the rest of the rows that have a missing cell")
    return fit


def _with_flags(message: object) -> str:
    text = str(message)
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    return text
