"""Compare estimators over families of clean rows, attacks and shapes."""

import argparse
import os
import re
import sys
import warnings
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from robustcore._common.files import json_text
from robustcore.cli import _read
from robustcore.cli._names import listed
from robustcore.cli._outputs import check_outputs, saved_figure

if TYPE_CHECKING:
    from robustcore.bench import Results

_SETTINGS = ("estimators", "families", "attacks", "shapes", "eps", "repeats", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add = parser.add_argument
    add("--list", action="store_true", help="list the built-in names")
    add("--preset", metavar="NAME", help="a published experiment; other options override it")
    add("--estimators", **many, metavar="NAME", help="names or module:function; by default all")
    add("--families", **many, metavar="NAME", help="of clean rows; by default gaussian")
    add("--data", metavar="FILE", help="attack your own clean rows")
    add("--attacks", **many, metavar="NAME", help="by default all")
    add("--shapes", **many, type=_shape, metavar="NxD", help="by default 2000x100, or the data's")
    add("--eps", **many, type=float, help="corrupted shares; by default 0.1")
    add("--repeats", type=int, metavar="N", help="tables for each case; by default 3")
    add("--seed", type=int, help="of the first repeat; by default 0")
    add = parser.add_argument_group("output").add_argument
    add("--by", **many, choices=("family", "attack", "n", "d", "eps"), help="split the table")
    add("--json", action="store_true", help="print every trial as JSON")
    add("--out", **many, default=[], metavar="FILE", help="save as .csv, .tsv, .json or .txt")
    add("--plot", metavar="OUT.png", help="draw error against time, and d, n or eps if they vary")
    add("--measure", choices=("ratio", "excess", "error"), default="ratio", help="what to draw")
    add("--quiet", action="store_true", help="show no progress bar")
    _read.add_arguments(parser)


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)x(\d+)", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not rows x columns, such as 2000x100")
    return int(found[1]), int(found[2])


def run(args: argparse.Namespace) -> str:
    from robustcore import bench, contamination
    from robustcore._common.checks import choice
    from robustcore.bench._results import check_suffix

    if args.list:
        names = {
            "estimators": bench.ESTIMATORS,
            "families": bench.FAMILIES,
            "attacks": ["none", *contamination.ATTACKS],
            "presets": bench.PRESETS,
        }
        return "\n".join(f"{what}: {' '.join(values)}" for what, values in names.items())
    check_outputs([args.data], args.out, args.plot)
    for path in args.out:
        check_suffix(path)
    settings = {key: getattr(args, key) for key in _SETTINGS if getattr(args, key) is not None}
    if args.preset:
        settings = {**bench.PRESETS[choice(args.preset, "--preset", (*bench.PRESETS,))], **settings}
    if args.data:
        settings["data"] = _clean_rows(args)

    # The user's module may sit in the current folder, and may print.
    sys.path.append(os.getcwd())
    try:
        with redirect_stdout(sys.stderr):
            results = bench.run(**settings, progress=not args.quiet)
    finally:
        sys.path.remove(os.getcwd())
    for path in args.out:
        results.save(path)
    if args.plot:
        _draw(results, args.plot, args.measure)
    _warn_of_failures(results)
    return json_text(asdict(results)) if args.json else results.table(args.by or ())


def _clean_rows(args: argparse.Namespace) -> np.ndarray:
    sheet = _read.read([args.data], args)
    whole = np.isfinite(sheet.X).all(axis=1)
    notes = sheet.notes + [f"skipped columns: {listed(sheet.skipped)}"] * bool(sheet.skipped)
    notes += [f"rows left out for a missing cell: {np.sum(~whole)}"] * (not whole.all())
    for note in notes:
        warnings.warn(note, stacklevel=1)
    return sheet.X[whole]


def _warn_of_failures(results: "Results") -> None:
    failed = [trial for trial in results.trials if trial.failure]
    first = {trial.estimator: trial.failure for trial in reversed(failed)}
    for name, count in Counter(trial.estimator for trial in failed).items():
        warnings.warn(f"{name} failed in {count} trials, first with {first[name]}", stacklevel=1)


def _draw(results: "Results", path: str, measure: str) -> None:
    from robustcore import plot

    def varies(key: str, trials: list) -> bool:
        return len({getattr(trial, key) for trial in trials}) > 1

    attacked = [trial for trial in results.trials if trial.attack != "none"]
    size = [key for key in ("d", "n") if varies(key, list(results.trials))][:1]
    panels = size + ["eps"] * varies("eps", attacked) + ["seconds"]
    with saved_figure(path, len(panels)) as figure:
        for k, ax in enumerate(figure.subplots(1, len(panels), squeeze=False)[0]):
            plot.benchmark(results, x=panels[k], y=measure, ax=ax)
            if k and ax.get_legend():
                ax.get_legend().remove()
