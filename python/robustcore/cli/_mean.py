"""Estimate a table's mean, and say which rows were removed."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from robustcore import MeanFit, Step, fit_mean
from robustcore._arrays import as_table, tolerated_non_finite
from robustcore._files import aligned, json_text, printable, write_csv
from robustcore.cli import _read
from robustcore.cli._outputs import check_outputs, saved_figure
from robustcore.cli._sheet import Sheet, distinct, listed, shortened

# Without --eps, the certificate allows for the removed share, but no less and no more than this.
_ASSUMED_EPS = (0.05, 0.49)
_STEPS_SHOWN = 10
_ROWS_SHOWN = 8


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
    add("--method", choices=("auto", "filter", "que"), default="auto", help="by default auto")
    add("--seed", type=int, default=0, help="by default 0")
    add("--threads", type=int, metavar="N", help="by default all cores")
    add("--progress", action="store_true", help="show a progress bar")
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str:
    check_outputs(args.file, [args.rows], args.plot)
    if args.rows and args.rows.lower().endswith(".json"):
        raise ValueError(f"cannot write {args.rows}: --rows writes CSV or TSV")
    sheet = _read.read(args.file, args)
    fit = _fit(sheet, args)
    if args.plot:
        from robustcore import plot

        with saved_figure(args.plot, panels=2) as figure:
            plot.mean_fit(fit, sheet.X, ax=figure.subplots(1, 2))
    if args.rows:
        write_csv(args.rows, _row_records(sheet, fit))
    report = _report(sheet, fit, args.eps, args.sigma)
    return json_text(report) if args.json else "\n".join(_lines(report))


def _fit(sheet: Sheet, args: argparse.Namespace) -> MeanFit:
    options = {key: getattr(args, key) for key in ("eps", "sigma", "method", "seed", "progress")}
    try:
        with warnings.catch_warnings():
            # The report lists these rows.
            warnings.filterwarnings("ignore", "left out", RuntimeWarning)
            return fit_mean(sheet.X, n_threads=args.threads, **options)
    except ValueError:
        table = as_table(sheet.X)
        rows, counts = table.non_finite()
        if rows.sum() <= tolerated_non_finite(table, "omit"):
            raise
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        raise ValueError(
            f"{rows.sum()} of {table.n} rows have a missing or infinite cell, and fewer than half "
            f"may. Fill in or --exclude {listed({sheet.names[j]: str(counts[j]) for j in worst})}"
        ) from None


def _report(sheet: Sheet, fit: MeanFit, eps: float | None, sigma: float | None) -> dict[str, Any]:
    if eps is None:
        eps = float(np.clip(np.ceil(round(100 * fit.removed_fraction, 9)) / 100, *_ASSUMED_EPS))
    return {
        "mean": dict(zip(sheet.names, map(float, fit.mean), strict=True)),
        "n_rows": len(fit.weights),
        "outliers": np.flatnonzero(fit.outliers).tolist(),
        "removed_fraction": fit.removed_fraction,
        "steps": [_step(step) for step in fit.steps],
        "doubts": [_step(step) for step in fit.doubts],
        "converged": fit.converged,
        "certificate": {
            "top_eigenvalue": fit.top_eigenvalue,
            "eps": eps,
            "sigma": sigma,
            "error_bound": fit.error_bound(eps, sigma),
        },
        "skipped_columns": sheet.skipped,
        "notes": sheet.notes,
    }


def _step(step: Step) -> dict[str, Any]:
    rows = step.rows.tolist()
    return {"reason": step.reason, "rows": rows, "weight": step.weight, "distance": step.distance}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    names, values = distinct(map(shortened, report["mean"])), report["mean"].values()
    yield aligned([("column", "mean"), *zip(names, (f"{v:.8g}" for v in values), strict=True)])
    yield ""
    if skipped := report["skipped_columns"]:
        yield printable(f"Skipped columns: {listed(skipped, most=len(skipped))}")
    yield from (f"Note: {note}" for note in report["notes"])
    yield (
        f"Removed {len(report['outliers'])} of {report['n_rows']} rows "
        f"({report['removed_fraction']:.1%} of the weight)"
    )
    yield from _step_lines(report["steps"])
    if report["doubts"]:
        yield "Stood out, but were kept"
        yield from _step_lines(report["doubts"])
    if not report["converged"]:
        yield "NOT CONVERGED: the rows that remain still vary more than they should"
    proof = report["certificate"]
    target = "weighted" if proof["sigma"] is None else "plain"
    yield (
        f"Certificate: top eigenvalue {proof['top_eigenvalue']:.4g}. If at most "
        f"{100 * proof['eps']:g}% of the rows are corrupted,\n  the mean is within "
        f"{proof['error_bound']:.4g} of the clean rows' {target} mean"
    )


def _step_lines(steps: list[dict[str, Any]]) -> Iterator[str]:
    for step in steps[:_STEPS_SHOWN]:
        rows = ", ".join(map(str, step["rows"][:_ROWS_SHOWN]))
        rows += f", ... ({len(step['rows'])} in all)" * (len(step["rows"]) > _ROWS_SHOWN)
        where = "" if np.isnan(step["distance"]) else f", at distance {step['distance']:.4g}"
        who = f"rows {rows}" if rows else f"weight {step['weight']:.3g}, spread over many rows"
        yield f"  {step['reason']}{where}: {who}"
    if rest := Counter(step["reason"] for step in steps[_STEPS_SHOWN:]):
        yield "  and more steps: " + ", ".join(f"{k} {reason}" for reason, k in rest.items())


def _row_records(sheet: Sheet, fit: MeanFit) -> Iterator[Any]:
    reasons = np.full(len(fit.weights), "", object)
    for step in reversed(fit.steps):
        reasons[step.rows] = step.reason
    yield distinct(["row", "weight", "score", "outlier", "reason", *sheet.labels])
    found = (fit.weights.tolist(), fit.scores.tolist(), fit.outliers.astype(int).tolist(), reasons)
    yield from zip(range(len(reasons)), *found, *sheet.labels.values(), strict=True)
