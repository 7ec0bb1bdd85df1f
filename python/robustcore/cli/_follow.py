"""`robustcore mean --follow`: a running mean of an endless stream, printed as it goes."""

import argparse
import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from robustcore import RunningMean
from robustcore._common.checks import integer, number, refuse_together
from robustcore._common.files import finite, printable
from robustcore.cli._mean_text import remarks
from robustcore.cli._names import distinct, shortened
from robustcore.cli._read import Sheet

_BATCH_ROWS = 100
_WHOLE_TABLE_ONLY = (
    *("by", "weight", "cells", "eps", "sigma", "progress", "confidence"),
    *("plot", "rows", "clean", "removed", "array", "sheet"),
)
_COUNT_WIDTH, _MEAN_WIDTH = 9, 22


def add_arguments(parser: argparse.ArgumentParser, files: argparse.Action) -> None:
    class Follow(argparse.Action):
        """It makes FILE optional."""

        def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
            args.follow, args.files, files.required = True, args.files or ["-"], False

    add = parser.add_argument_group("an endless stream of CSV or JSON Lines").add_argument
    about = "read standard input, and print the mean as it goes"
    add("--follow", action=Follow, nargs=0, default=False, help=about)
    add("--every", type=int, metavar="N", help=f"rows in a batch; by default {_BATCH_ROWS}")
    add("--half-life", type=float, metavar="ROWS", help="forget the past, and follow a change")


def check(args: argparse.Namespace) -> None:
    """Refuse what does not go with --follow, or with its absence."""
    if not args.follow:
        if args.every is not None or args.half_life is not None:
            raise ValueError("--every and --half-life need --follow")
        return
    for name in _WHOLE_TABLE_ONLY:
        value = getattr(args, name)
        refuse_together(value is not False and value not in (None, []), f"--{name}", "--follow")
    refuse_together(args.method != "auto", f"--method {args.method}", "--follow")
    if args.format not in (None, "csv", "tsv", "jsonl") or len(args.files) > 1:
        raise ValueError("--follow reads one stream of CSV or JSON Lines")
    integer(args.skip, "--skip")
    if args.every is not None:
        integer(args.every, "--every", 1)
    if args.half_life is not None:
        number(args.half_life, "--half-life", 1)


def run(args: argparse.Namespace, reference: Callable[[Sheet], np.ndarray]) -> None:
    from robustcore.cli._read.endless import Endless

    stream = Endless(args.files[0], args, args.every or _BATCH_ROWS)
    sheet, complained = stream.sheet, False
    running = RunningMean(args.half_life, None if args.reference is None else reference(sheet))
    # Standard output holds nothing but the table.
    for remark in remarks({"skipped_columns": sheet.skipped, "notes": sheet.notes}):
        warnings.warn(remark.removeprefix("Note: "), stacklevel=1)
    titles = [printable(name) for name in distinct(map(shortened, sheet.names))]
    widths = [_COUNT_WIDTH] * 2 + [max(len(title), _MEAN_WIDTH) for title in titles]
    if not args.json:
        _print_row(["rows", "removed", *titles], widths)
    for rows in stream:
        first, left_out = running.seen, running.update(rows)
        if stream.complaint and not complained:
            complained = True
            warnings.warn(f"{stream.complaint}; such rows are left out", stacklevel=1)
        if args.json:
            report = _report(running, sheet.names, first + np.flatnonzero(left_out))
            print(json.dumps(finite(report), allow_nan=False), flush=True)
        else:
            pairs = zip(running.mean, running.standard_error, strict=True)
            means = [f"{mean:.7g} +- {error:.2g}" for mean, error in pairs]
            _print_row([str(running.seen), str(running.seen - running.count), *means], widths)


def _print_row(cells: list[str], widths: list[int]) -> None:
    print("  ".join(map(str.rjust, cells, widths)), flush=True)


def _report(running: RunningMean, names: list[str], outliers: np.ndarray) -> dict[str, Any]:
    return {
        "n_rows": running.seen,
        "count": running.count,
        "outliers": outliers.tolist(),
        "changed": running.changes[-1:] == (running.seen,),
        "mean": dict(zip(names, running.mean.tolist(), strict=True)),
        "standard_error": dict(zip(names, running.standard_error.tolist(), strict=True)),
    }
