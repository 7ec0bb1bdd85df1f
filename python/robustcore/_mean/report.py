"""From what the core found to a `MeanFit`."""

from typing import Any

import numpy as np

from robustcore._common.threads import threads_for
from robustcore._input.form import Form
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import as_input, core_dtype, row_axes
from robustcore._mean.core import Options
from robustcore._mean.fit import MeanFit, Step
from robustcore._mean.fitted import witness
from robustcore._mean.moments import moments
from robustcore._mean.noise import ErrorBars
from robustcore._mean.run import Found
from robustcore._scores.scoring import Scoring

# In a smaller group, a row draws the mean so far toward itself that its offset looks short.
_SMALL_GROUP = 20


def report(found: Found, options: Options) -> MeanFit:
    fields, table, groups = found.fields, found.given.table, found.given.groups
    steps, doubts = (
        tuple(
            Step(reason, rows, weight, distance, confidence, table.user_columns(columns))
            for reason, rows, weight, distance, confidence, columns in fields[key]
        )
        for key in ("steps", "doubts")
    )
    weights = None if found.weights is None else found.weights / found.weights.mean()
    left_out = fields.get("cells", np.zeros((table.n, table.d), bool) if options.cells else None)
    scoring = Scoring(
        _scored_table(found, left_out),
        found.axis,
        fields["weights"],
        # Each group has steps of its own, which say nothing about another's rows.
        [step.rows for step in steps if groups is None],
        weights,
        options.seed,
        threads_for(table.n * table.d, options.n_threads),
        holes=left_out is not None and groups is None,
        mended=_mended_rows(found, left_out),
    )
    scoring.labels = names = None if table.labels is None else tuple(table.labels)
    fit = MeanFit(
        found.mean,
        fields["weights"],
        None,  # type: ignore[arg-type]
        fields["top_eigenvalue"],
        fields["converged"],
        steps,
        doubts,
        sample_weight=weights,
        column_names=names,
        cells=None if left_out is None else as_input(left_out, table, found.axis),
        cell_counts=None if left_out is None else left_out.sum(axis=0),
        groups=None if groups is None else groups.of_rows,
        scoring=scoring,
        error_bars=error_bars_of(found, options, left_out),
        group_labels=None if groups is None else groups.listed(),
    )
    object.__setattr__(fit, "_input", (found.given.X, found.axis))
    object.__setattr__(fit, "_witness", witness(fit, table))
    return fit


def error_bars_of(found: Found, options: Options, left_out: np.ndarray | None) -> ErrorBars:
    table, groups, kept = found.given.table, found.given.groups, found.fields["weights"]
    means = found.fields["mean"].reshape(-1, table.d).copy()
    sums = moments(
        found.given.rows,
        means,
        kept if found.weights is None else kept * found.weights,
        threads_for(table.n * table.d, options.n_threads),
        None if groups is None else groups.of_rows,
        left_out,
    )
    kept_axes = row_axes(found.axis, table.cells.ndim) if options.keepdims else None
    return ErrorBars(means, *sums, Form.of(table, groups, kept_axes))


def _mended_rows(found: Found, left_out: np.ndarray | None) -> np.ndarray | None:
    """The rows that `_scored_table` makes more central than they are."""
    masks = [] if left_out is None else [left_out.any(axis=1)]
    if found.given.groups is not None:
        places = found.given.groups.of_rows + 1
        masks.append(np.bincount(places)[places] < _SMALL_GROUP)
    return np.any(masks, axis=0) if masks else None


def _scored_table(found: Found, left_out: np.ndarray | None) -> Any:
    """The table with the mean in the cells that were left out, less each row's group's mean."""
    table, groups = found.given.table, found.given.groups
    if is_sparse(found.given.X):
        return found.given.X if found.given.X.ndim > 1 else table.cells
    if left_out is None and groups is None:
        return found.given.X
    on_workers = is_dask(found.given.X)
    rows = found.given.rows.matrix if on_workers else table.matrix()
    means = np.nan_to_num(found.fields["mean"]).reshape(-1, table.d).astype(core_dtype(rows.dtype))
    if groups is None:
        return as_input(np.where(left_out, means, rows), table, found.axis)  # type: ignore[arg-type]
    means = np.vstack([means, np.full_like(means[0], np.nan)])
    if on_workers:
        return as_input(found.given.rows.less(means, groups.of_rows), table, found.axis)
    offsets = means[groups.of_rows]
    with np.errstate(over="ignore"):
        np.subtract(rows, offsets, out=offsets)
    if left_out is not None:
        offsets[left_out] = 0
    return as_input(offsets, table, found.axis)
