"""What `robustcore mean` says of a fit: as an object, as text, and row by row."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from robustcore import MeanFit, Step
from robustcore._common.files import aligned, printable
from robustcore.cli._sheet import Sheet, distinct, listed, shortened

# Without --eps, the certificate allows for the removed share, but no less and no more than this.
_ASSUMED_EPS = (0.05, 0.49)
_STEPS_SHOWN = 10
_ROWS_SHOWN = 8
_COLUMNS_SHOWN = 3


def report(
    sheet: Sheet, fit: MeanFit, by: np.ndarray | None, eps: float | None, sigma: float | None
) -> dict[str, Any]:
    def named(values: np.ndarray) -> dict[str, Any]:
        return dict(zip(sheet.names, values.tolist(), strict=True))

    found: dict[str, Any] = {}
    removed = fit.removed_fraction
    if by is None or fit.groups is None:
        found["mean"] = named(fit.mean)
    else:
        # In the file's order, since as text 10 would sort before 2.
        firsts = np.sort(np.unique(fit.groups, return_index=True)[1])
        places = dict(zip(by[firsts].tolist(), fit.groups[firsts], strict=True))
        sizes, lost = np.bincount(fit.groups), np.bincount(fit.groups, fit.outliers)
        found["mean"] = {label: named(fit.mean[k]) for label, k in places.items()}
        found["groups"] = {
            label: {"n_rows": int(sizes[k]), "n_outliers": int(lost[k])}
            for label, k in places.items()
        }
        removed = fit._most_removed(fit.groups)
    if fit.cell_counts is not None:
        found["cell_counts"] = named(fit.cell_counts)
    if eps is None:
        eps = float(np.clip(np.ceil(round(100 * removed, 9)) / 100, *_ASSUMED_EPS))
    return found | {
        "n_rows": len(fit.weights),
        "outliers": np.flatnonzero(fit.outliers).tolist(),
        "removed_fraction": fit.removed_fraction,
        "steps": [_step(step, sheet.names) for step in fit.steps],
        "doubts": [_step(step, sheet.names) for step in fit.doubts],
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


def _step(step: Step, names: list[str]) -> dict[str, Any]:
    return {
        "reason": step.reason,
        "rows": step.rows.tolist(),
        "weight": step.weight,
        "distance": step.distance,
        "confidence": step.confidence,
        "columns": [names[j] for j in step.columns],
    }


def lines(report: dict[str, Any], weighted: bool) -> Iterator[str]:
    yield aligned(_table(report["mean"], report.get("groups")))
    yield ""
    if skipped := report["skipped_columns"]:
        yield printable(f"Skipped columns: {listed(skipped, most=len(skipped))}")
    yield from (f"Note: {note}" for note in report["notes"])
    if (counts := report.get("cell_counts")) is not None:
        worst = {name: str(k) for name, k in Counter(counts).most_common() if k}
        where = f", in {listed(worst)}" if worst else ""
        yield printable(f"Cells left out: {sum(counts.values())}{where}")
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
    target = "weighted" if weighted or proof["sigma"] is None else "plain"
    share = "the weight is" if weighted else "the rows are"
    whose = "in each group " if "groups" in report else ""
    yield (
        f"Certificate: top eigenvalue {proof['top_eigenvalue']:.4g}. If {whose}at most "
        f"{100 * proof['eps']:g}% of {share} corrupted,\n  the mean is within "
        f"{proof['error_bound']:.4g} of the clean rows' {target} mean"
    )


def _table(mean: dict[str, Any], groups: dict[str, Any] | None) -> Iterator[list[str]]:
    names = distinct(shortened(name or '""') for name in mean)
    if groups is None:
        yield ["column", "mean"]
        yield from ([name, f"{v:.8g}"] for name, v in zip(names, mean.values(), strict=True))
        return
    yield ["group", "rows", "removed", *distinct(map(shortened, next(iter(mean.values()))))]
    for name, sizes, means in zip(names, groups.values(), mean.values(), strict=True):
        yield [name, *map(str, sizes.values()), *(f"{v:.8g}" for v in means.values())]


def _step_lines(steps: list[dict[str, Any]]) -> Iterator[str]:
    for step in steps[:_STEPS_SHOWN]:
        rows = ", ".join(map(str, step["rows"][:_ROWS_SHOWN]))
        rows += f", ... ({len(step['rows'])} in all)" * (len(step["rows"]) > _ROWS_SHOWN)
        where = "" if np.isnan(step["distance"]) else f", at distance {step['distance']:.4g}"
        who = f"rows {rows}" if rows else f"weight {step['weight']:.3g}, spread over many rows"
        sure = "" if np.isnan(step["confidence"]) else f", confidence {step['confidence']:.2f}"
        names = ", ".join(map(shortened, step["columns"][:_COLUMNS_SHOWN]))
        names += ", ..." * (len(step["columns"]) > _COLUMNS_SHOWN)
        yield printable(f"  {step['reason']}{names and f' in {names}'}{where}{sure}: {who}")
    if rest := Counter(step["reason"] for step in steps[_STEPS_SHOWN:]):
        yield "  and more steps: " + ", ".join(f"{k} {reason}" for reason, k in rest.items())


def row_records(sheet: Sheet, fit: MeanFit) -> Iterator[Any]:
    reasons = np.full(len(fit.weights), "", object)
    for step in reversed(fit.steps):
        reasons[step.rows] = step.reason
    found = {
        "row": range(len(reasons)),
        "weight": fit.weights.tolist(),
        "score": fit.scores.tolist(),
        "outlier": fit.outliers.astype(int).tolist(),
        "reason": reasons,
    }
    if fit.cells is not None:
        found["cells"] = [", ".join(compress(sheet.names, row)) for row in fit.cells]
    yield distinct([*found, *sheet.labels])
    yield from zip(*found.values(), *sheet.labels.values(), strict=True)
