"""What the user says about the rows: their weights, and some that can be trusted."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.warn import warn
from robustcore._input import dask_frames
from robustcore._input.arrays import real_array
from robustcore._input.frames import in_order
from robustcore._input.libraries import is_dask_frame, is_instance, is_pandas, is_sparse
from robustcore._input.table import Axis, Table, arrange, row_axes

FEWEST_TRUSTED = 5


def per_row(values: np.ndarray, table: Table, name: str) -> np.ndarray:
    """`values`, which must hold one entry for each row, as a vector."""
    shape = tuple(table.cells.shape[: table.row_axes])
    if values.shape not in (shape, (table.n,)):
        raise ValueError(
            f"{name} must have one entry for each row, in shape {shape}, but has {values.shape}"
        )
    return values.ravel()


def require_aligned(values: Any, X: Any, axis: Axis, name: str) -> None:
    """Refuse a Series whose labels say that it is not in the order of the rows of `X`."""
    if is_instance(values, "pandas", "Series") and is_pandas(X):
        axes = row_axes(axis, X.ndim)
        rows = X.axes[axes[0]] if len(axes) == 1 else ()
        if len(values) == len(rows) and not values.index.equals(rows):
            raise ValueError(
                f"{name} and the rows of X differ in their labels; reindex {name}, or pass "
                f"{name}.to_numpy() to pair them by position"
            )


def sample_weights(sample_weight: Any, table: Table) -> Floats | None:
    """A checked copy in which the largest weight is 1, or None if all are equal."""
    given = per_row(real_array(sample_weight, "sample_weight"), table, "sample_weight")
    weights = given.astype(np.float64)
    least, most = weights.min(), weights.max()
    if not (least >= 0 and most < np.inf):
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]:g} in row {row}"
        )
    if most == 0:
        raise ValueError("sample_weight is zero in every row; some weight must be positive")
    weights /= most
    return None if least == most else weights


def trusted_rows(reference: Any, table: Table, axis: Axis, holes: bool) -> Floats:
    """The usable rows of `reference`, with their columns in the order of the table's.

    A row is usable if it is finite, or with `holes` if any of its cells is.
    """
    if table.labels is not None:
        reference = matched_by_name(reference, table.labels, axis)
    if is_sparse(reference):
        reference = reference.toarray()
    cells = real_array(reference, "reference")
    if axis is not None and cells.ndim != table.cells.ndim:
        raise ValueError(
            f"reference must hold rows as X does, in {table.cells.ndim} dimensions, "
            f"but has shape {cells.shape}"
        )
    trusted = arrange(cells, axis, "reference")
    if trusted.row_shape != table.row_shape:
        raise ValueError(
            f"reference has rows of shape {trusted.row_shape}, but X has {table.row_shape}"
        )
    rows = trusted.view().astype(np.float64, copy=False)
    if table.mirrored:
        rows = rows[:, table.user_columns(np.arange(table.d))]
    finite = (np.any if holes else np.all)(np.isfinite(rows), axis=1)
    count = np.count_nonzero(finite)
    if count < FEWEST_TRUSTED:
        raise ValueError(
            f"reference needs at least {FEWEST_TRUSTED} rows that are free of NaN and infinity, "
            f"but has {count}"
        )
    if count < len(rows):
        warn(
            f"left out {len(rows) - count} of {len(rows)} rows of reference, which hold NaN, "
            "infinity or a masked cell"
        )
    return np.ascontiguousarray(rows[finite])


def matched_by_name(reference: Any, labels: Iterable, axis: Axis = 0) -> Any:
    """A frame's columns of these names, in this order. Anything else is taken by position.

    A Dask frame comes back as a Dask array, so that it stays where it is.
    """
    found = in_order(reference, labels, "reference", turned=row_axes(axis, 2) == (1,))
    return dask_frames.as_array(found)[0] if is_dask_frame(found) else found
