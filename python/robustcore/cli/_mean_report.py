"""What `robustcore mean` found, as the object that --json prints and `_mean_text` words."""

from typing import Any, NamedTuple

import numpy as np

from robustcore import MeanFit, Step
from robustcore._mean.account import Account, headline
from robustcore.cli._names import distinct, shortened
from robustcore.cli._read import Sheet

# Without --eps, the certificate allows for the removed share, but no less and no more than this.
_ASSUMED_EPS = (0.05, 0.49)
_MOVED_NAMED = 10


class Labelled(NamedTuple):
    """Each row's group by number, and the groups' labels."""

    numbers: np.ndarray
    labels: list[str]


def account_of(sheet: Sheet, fit: MeanFit) -> Account:
    names = distinct(shortened(f"column {n}" if n.isdecimal() else n) for n in sheet.names)
    return Account(sheet.X, names, fit.outliers, fit.sample_weight, fit.groups, fit.cells)


def steps_of_rows(fit: MeanFit) -> np.ndarray:
    """For each row the first step that lists it, or None."""
    steps = np.full(len(fit.weights), None, object)
    for step in reversed(fit.steps):
        steps[step.rows] = step
    return steps


def report(
    sheet: Sheet,
    fit: MeanFit,
    account: Account,
    by: Labelled | None,
    eps: float | None,
    sigma: float | None,
) -> dict[str, Any]:
    def told(step: Step) -> dict[str, Any]:
        group = {"group": by.labels[by.numbers[step.rows[0]]]} if by and len(step.rows) else {}
        return _step(step, sheet.names, account) | group

    found = _means(sheet, fit, account) if by is None else _group_means(sheet, fit, account, by)
    if fit.cell_counts is not None:
        found["cell_counts"] = _named(sheet, fit.cell_counts)
        found["cell_details"] = account.of_cells()
    outliers = fit.outliers
    return found | {
        "n_rows": len(fit.weights),
        "outliers": np.flatnonzero(outliers).tolist(),
        "removed_fraction": fit.removed_fraction,
        "files": [
            {"file": part.path, "first_row": rows.start, **_sizes(outliers[rows])}
            for part, rows in sheet.spans()
        ],
        "steps": list(map(told, fit.steps)),
        "doubts": list(map(told, fit.doubts)),
        "converged": fit.converged,
        "certificate": _certificate(fit, eps, sigma),
        "skipped_columns": sheet.skipped,
        "notes": sheet.notes,
    }


def error_bars(
    sheet: Sheet, fit: MeanFit, by: Labelled | None, confidence: float
) -> dict[str, Any]:
    """Laid out as the means are. One row has no interval, but still gets its report."""
    errors = fit.standard_error
    ends = (errors, errors) if np.isnan(errors).all() else fit.interval(confidence)
    found: dict[str, Any] = {"confidence": confidence}
    for key, values in (("standard_error", errors), ("interval", np.stack(ends, -1))):
        own = (_named(sheet, row) for row in values)
        found[key] = dict(zip(by.labels, own, strict=True)) if by else _named(sheet, values)
    return found


def _means(sheet: Sheet, fit: MeanFit, account: Account) -> dict[str, Any]:
    plain = account.plain_mean()
    order = np.argsort(-account.moved(fit.mean[None], plain[None])[0], kind="stable")
    return {
        "mean": _named(sheet, fit.mean),
        "plain_mean": _named(sheet, plain),
        "moved_most": [sheet.names[j] for j in order[:_MOVED_NAMED]],
    }


def _group_means(sheet: Sheet, fit: MeanFit, account: Account, by: Labelled) -> dict[str, Any]:
    sizes, lost = np.bincount(by.numbers), np.bincount(by.numbers, fit.outliers)
    labels = list(enumerate(by.labels))
    return {
        "mean": {label: _named(sheet, fit.mean[k]) for k, label in labels},
        "plain_mean": {label: _named(sheet, account.plain_mean(k)) for k, label in labels},
        "groups": {
            label: {"n_rows": int(sizes[k]), "n_outliers": int(lost[k])} for k, label in labels
        },
    }


def _certificate(fit: MeanFit, eps: float | None, sigma: float | None) -> dict[str, Any]:
    if eps is None:
        removed = fit.removed_fraction if fit.groups is None else fit._most_removed(fit.groups)
        eps = float(np.clip(np.ceil(round(100 * removed, 9)) / 100, *_ASSUMED_EPS))
    return {
        "top_eigenvalue": fit.top_eigenvalue,
        "eps": eps,
        "sigma": sigma,
        "error_bound": fit.error_bound(eps, sigma),
    }


def _step(step: Step, names: list[str], account: Account) -> dict[str, Any]:
    return {
        "reason": step.reason,
        "rows": step.rows.tolist(),
        "weight": step.weight,
        "distance": step.distance,
        "confidence": step.confidence,
        "columns": [names[j] for j in step.columns],
        "headline": headline(step),
        "details": account.details(step),
    }


def _named(sheet: Sheet, values: np.ndarray) -> dict[str, Any]:
    return dict(zip(sheet.names, values.tolist(), strict=True))


def _sizes(outliers: np.ndarray) -> dict[str, int]:
    return {"n_rows": len(outliers), "n_outliers": int(np.count_nonzero(outliers))}
