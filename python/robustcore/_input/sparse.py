"""SciPy's sparse arrays and matrices as rows for the core, which never makes them dense."""

import sys
from typing import Any

import numpy as np

from robustcore._input.arrays import real_array
from robustcore._input.table import Axis, Table, core_array, row_axes

_MOST_COLUMNS = 2**31 - 1


def sparse_table(X: Any, axis: Axis) -> Table:
    """A table whose cells are in CSR form, with sorted and distinct indices. `X` is not changed."""
    real_array(np.empty(0, X.dtype), "X")
    axes = row_axes(axis, X.ndim)
    if X.ndim != 2 or len(axes) != 1:
        raise ValueError(
            f"sparse X needs two dimensions and axis=0 or axis=1, not shape {X.shape} and "
            f"axis={axis}"
        )
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has shape {X.shape}")
    if X.shape[1 - axes[0]] > _MOST_COLUMNS:
        raise ValueError(f"X has shape {X.shape}, but a row may have {_MOST_COLUMNS} columns")
    # A new object, so that what SciPy remembers about the indices cannot be stale.
    matrix = sys.modules["scipy.sparse"].csr_array(X.T if axes == (1,) else X)
    try:
        matrix.check_format()
    except ValueError as error:
        raise ValueError(f"X is a damaged sparse matrix: {error}") from error
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Table(matrix, 1, *matrix.shape)


def core_rows(table: Table) -> tuple:
    """What `src/python/sparse.rs` reads."""
    matrix = table.cells
    starts = np.ascontiguousarray(matrix.indptr, np.int64)
    columns = np.ascontiguousarray(matrix.indices, np.int32)
    return starts, columns, np.ascontiguousarray(core_array(matrix.data)), table.d


def non_finite(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """As `Table.non_finite`."""
    matrix, rows = table.cells, np.zeros(table.n, bool)
    entries = np.flatnonzero(~np.isfinite(matrix.data))
    rows[np.searchsorted(matrix.indptr, entries, side="right") - 1] = True
    return rows, np.bincount(matrix.indices[entries], minlength=table.d)
