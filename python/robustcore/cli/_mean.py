"""Estimate a table's mean, and say which rows were removed."""

import argparse
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore import MeanFit, fit_mean
from robustcore._common.files import json_text, write_csv
from robustcore._input.table import as_table
from robustcore.cli import _read
from robustcore.cli._mean_report import lines, report, row_records
from robustcore.cli._outputs import check_outputs, saved_figure
from robustcore.cli._sheet import Request, Sheet, distinct, listed, matches

# The library's messages name its arguments.
_FLAGS = {"sample_weight": "--weight", "cells=True": "--cells", "with X ": "with the table "}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file", metavar="FILE", help="text, a workbook, Parquet, .npy or .npz; - for standard input"
    )
    add("--json", action="store_true", help="print a JSON object")
    add("--rows", metavar="OUT.csv", help="write each row's weight and score")
    add("--plot", metavar="OUT.png", help="draw why rows were removed")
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
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str:
    _check(args)
    sheet = _read.read(args.file, args, Request(args.columns, args.exclude + args.by, args.weight))
    weights = None
    if args.weight is not None:
        weights = sheet.X[:, -1]
        sheet = replace(sheet, names=sheet.names[:-1], X=sheet.X[:, :-1])
    by = _groups(sheet, args.by) if args.by else None
    reference = None if args.reference is None else _reference(sheet, args)
    fit = _fit(sheet, args, sample_weight=weights, by=by, reference=reference)
    if args.plot:
        from robustcore import plot

        with saved_figure(args.plot, panels=2 + args.cells) as figure:
            axes = figure.subplots(1, 2 + args.cells)
            plot.mean_fit(fit, sheet.X, ax=axes[:2])
            if args.cells:
                plot.cells(fit, ax=axes[2])
    if args.rows:
        write_csv(args.rows, row_records(sheet, fit))
    found = report(sheet, fit, by, args.eps, args.sigma)
    return json_text(found) if args.json else "\n".join(lines(found, weights is not None))


def _check(args: argparse.Namespace) -> None:
    if args.rows and args.rows.lower().endswith(".json"):
        raise ValueError(f"cannot write {args.rows}: --rows writes CSV or TSV")
    if args.file == args.reference == "-":
        raise ValueError("FILE and --reference cannot both be standard input")
    for flag in ("reference", "plot"):
        if args.by and getattr(args, flag) is not None:
            raise ValueError(f"--{flag} does not work with --by")
    for flag in ("reference", "weight"):
        if args.method != "auto" and getattr(args, flag) is not None:
            raise ValueError(f"--{flag} does not work with --method {args.method}")
    for source in (args.file, args.reference):
        check_outputs(source, [args.rows], args.plot)


def _groups(sheet: Sheet, patterns: list[str]) -> np.ndarray:
    """Each row's label. Labels of several columns are joined."""
    columns = list(sheet.labels.values())
    keys = list(zip(*(columns[j] for j in matches(list(sheet.labels), patterns)), strict=True))
    unique = dict.fromkeys(keys)
    labels = dict(zip(unique, distinct(", ".join(map(str, key)) for key in unique), strict=True))
    return np.array([labels[key] for key in keys], object)


def _reference(sheet: Sheet, args: argparse.Namespace) -> np.ndarray:
    """The trusted rows, with the table's columns in the table's order."""
    # These say where the table is in its file, and so nothing about another file.
    own = {"format": None, "array": None, "sheet": None, "skip": 0}
    options = argparse.Namespace(**vars(args) | own)
    trusted = _read.read(args.reference, options, Request(like=sheet.names))
    exact = {name: j for j, name in enumerate(trusted.names)}
    # A column that has its exact match cannot stand in for another as well.
    spare = {name.casefold(): exact[name] for name in sorted(exact.keys() - set(sheet.names))}
    places = [exact.get(name, spare.get(name.casefold(), -1)) for name in sheet.names]
    if missing := {name: "absent" for name, j in zip(sheet.names, places, strict=True) if j < 0}:
        raise ValueError(f"{args.reference} needs all of the table's columns: {listed(missing)}")
    sheet.notes += [f"in the reference: {note}" for note in trusted.notes]
    return trusted.X[:, places]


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
