"""The one way in: from whatever was passed as `X` and `by` to a table, its groups and its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import refuse_together
from robustcore._common.threads import threads_for
from robustcore._input import dask_frames, sparse
from robustcore._input.chunks import StreamedChunks
from robustcore._input.evidence import require_aligned
from robustcore._input.frames import column_names, split_off
from robustcore._input.groupbys import Opener
from robustcore._input.groups import Groups, from_labels
from robustcore._input.libraries import (
    as_narwhals,
    is_dask,
    is_dask_frame,
    is_instance,
    is_pandas,
    is_sparse,
)
from robustcore._input.table import Axis, Table, as_table, row_axes


@dataclass(slots=True)
class Input:
    #: What can be read again at no cost but a conversion: never a group-by or a query.
    X: Any
    table: Table
    #: As the core reads them: an array, the parts of a CSR array, or `Chunks`.
    rows: Any
    groups: Groups | None = None


def read(
    X: Any, axis: Axis, by: Any, opener: Opener | None, cells: bool, n_threads: int | None
) -> Input:
    """`opener` is `opener_for(X)`, and `cells` is `robust_mean`'s."""
    groups, named = None, False
    if opener is not None:
        (X, groups), named = opener(X), True
    elif type(X) is not np.ndarray:
        X, named = _collected(X)
    if isinstance(by, str):
        (X, by), named = _split_by_name(X, by, axis), True
    elif isinstance(by, list | tuple):
        _refuse_several_names(X, by)
    if by is not None:
        require_aligned(by, X, axis, "by")

    if type(X) is not np.ndarray and (is_dask(X) or is_dask_frame(X)):
        refuse_together(cells, "cells=True", "a Dask array or frame; pass X.compute()")
        given = _on_workers(X, axis, n_threads or 1)
    elif type(X) is not np.ndarray and is_sparse(X) and X.ndim > 1:
        refuse_together(cells, "cells=True", "sparse X; pass X.toarray()")
        table = sparse.sparse_table(X, axis)
        given = Input(X, table, sparse.core_rows(table))
    else:
        # One sparse column is no larger, when dense, than its rows' weights.
        table = as_table(X.toarray() if is_sparse(X) else X, axis, packed=True, named=named)
        whole = cells or by is not None or groups is not None
        given = Input(X, table, table.view()) if whole else _in_place(X, table, n_threads)
    given.groups = groups if by is None else from_labels(by, given.table)
    return given


def _collected(X: Any) -> tuple[Any, bool]:
    """`X` with its query run, once, and whether it was one."""
    if is_instance(X, "xarray", "DataArray", "Variable") and is_dask(X.data):
        return X.data, False
    if is_pandas(X) or is_dask_frame(X) or (frame := as_narwhals(X)) is None:
        return X, False
    lazy = hasattr(frame, "collect")
    return (frame.collect() if lazy else frame).to_native(), lazy


def _split_by_name(X: Any, by: str, axis: Axis) -> tuple[Any, Any]:
    names = column_names(X)
    if names is None:
        raise TypeError(f"by must hold a label for each row, as X is no frame with a column {by!r}")
    if names.count(by) != 1:
        raise ValueError(f"by must name one column of X, but {names.count(by)} are called {by!r}")
    refuse_together(row_axes(axis, 2) != (0,), f"axis={axis}", "a column's name as by")
    return split_off(X, by)


def _refuse_several_names(X: Any, by: list | tuple) -> None:
    names = column_names(X) or []
    all_names = 0 < len(by) <= len(names) and all(type(key) is str and key in names for key in by)
    if all_names and len(by) != len(X):
        raise TypeError(f"by takes one column's name; for the keys {by}, pass a group-by as X")


def _on_workers(X: Any, axis: Axis, threads: int) -> Input:
    from robustcore._input.dask import DaskChunks

    X, names = dask_frames.as_array(X) if is_dask_frame(X) else (X, None)
    chunks = DaskChunks(X, axis, threads)
    if row_axes(axis, X.ndim) == (0,):
        chunks.table.names = names
    return Input(X, chunks.table, chunks)


def _in_place(X: Any, table: Table, n_threads: int | None) -> Input:
    table = table.flattest()
    if table.must_stream():
        return Input(X, table, StreamedChunks(table, threads_for(table.n * table.d, n_threads)))
    return Input(X, table, table.view())
