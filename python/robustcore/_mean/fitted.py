"""A fit together with its table, for what only the two can show. None of this is ever stored."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from robustcore._input import dask_frames
from robustcore._input.arrays import real_array
from robustcore._input.frames import column_names, in_order
from robustcore._input.libraries import (
    as_narwhals,
    is_dask,
    is_dask_frame,
    is_pandas,
    is_plain,
    is_sparse,
)
from robustcore._input.sparse import sparse_table
from robustcore._input.table import Axis, Table, arrange, as_table, core_array
from robustcore._mean.account import Account, shortened
from robustcore._mean.summary import group_means

# Well above the rounding of sums in single precision.
_MEAN_TOLERANCE = 1e-4
_WITNESS_CELLS = 1 << 14


class Fitted:
    """`fit` is a `MeanFit`, and `X` its table if the fit no longer refers to it."""

    def __init__(self, fit: Any, X: Any = None, axis: Axis = 0) -> None:
        if X is None:
            if fit._input is None:
                raise ValueError("a pickled or copied fit does not hold its table; pass it as X")
            X, axis = fit._input
        self.fit, self.table, self.means = fit, _table(X, axis, fit.column_names), means_of(fit)
        shape, fitted = (self.table.n, self.table.d), (len(fit.weights), self.means.shape[1])
        if shape != fitted:
            raise ValueError(f"X has {shape} rows and columns, but the fit was of {fitted}")
        self.X = self.table.cells if is_sparse(X) and X.ndim > 1 else self.table.view()
        self.left_out = None if fit.cells is None else arrange(fit.cells, axis).view()
        self.given = np.ones(len(fit.weights)) if fit.sample_weight is None else fit.sample_weight
        self.names: Sequence[str] = ColumnNames(fit, self.table)
        self.group_labels = fit.group_labels
        if not is_dask(self.X) and not self._is_unchanged():
            raise ValueError("X is not the table that was fitted, or has changed since")

    @cached_property
    def plain_means(self) -> np.ndarray:
        """Of all finite cells, with a row for each group."""
        if self.fit.weights.min() == 1 and (self.left_out is None or not self.left_out.any()):
            return self.means.astype(np.float64)
        return group_means(self.X, self.given, self.fit.groups, len(self.means)).plain

    @cached_property
    def account(self) -> Account:
        fit = self.fit
        given = fit.sample_weight
        return Account(self.X, self.names, fit.outliers, given, fit.groups, self.left_out)

    @cached_property
    def moved(self) -> np.ndarray:
        return self.account.moved(self.means, self.plain_means)

    def columns(self) -> dict[str, np.ndarray]:
        """`MeanFit.table`."""
        fit, (count, d) = self.fit, self.means.shape
        found = {}
        if fit.groups is not None:
            labels = np.arange(count) if fit.group_labels is None else _array(fit.group_labels)
            of_groups = zip(("group", "rows", "removed"), (labels, *sizes_of(fit)), strict=True)
            found = {key: np.repeat(values, d) for key, values in of_groups}
        names = np.arange(d) if fit.column_names is None else _array(fit.column_names)
        means = {"mean": self.means.flatten(), "plain_mean": self.plain_means.ravel()}
        return found | {"column": np.tile(names, count)} | means

    def _is_unchanged(self) -> bool:
        """The kept rows must give the mean, and the others be as the fit saw them."""
        fit, means = self.fit, self.means
        if fit._witness is not None and (now := witness(fit, self.table)) is not None:
            # Another type may have rounded them.
            with np.errstate(over="ignore"):
                if not np.allclose(now, fit._witness, _MEAN_TOLERANCE, 0, equal_nan=True):
                    return False
        weights = fit.weights * self.given
        mean, size = group_means(self.X, weights, fit.groups, len(means), self.left_out)
        rounding = np.finfo(means.dtype)
        with np.errstate(all="ignore"):
            size = np.nan_to_num(size) + np.nan_to_num(size).mean(axis=1, keepdims=True)
            slack = max(_MEAN_TOLERANCE, rounding.eps) * size + rounding.tiny
            return not (np.abs(mean - means) > slack).any() and np.isfinite(mean).any()


class ColumnNames(Sequence[str]):
    """As a sentence has them. Made on demand, as there may be millions."""

    def __init__(self, fit: Any, table: Table | None = None) -> None:
        self._labels = fit.column_names
        self._shape = means_of(fit).shape[1:] if table is None else table.row_shape
        own = table and table.names and table.names.is_series and table.names.columns[0]
        self._alone = shortened(own) if own and isinstance(own, str) else "the value"

    def __len__(self) -> int:
        return math.prod(self._shape)

    def __getitem__(self, j: Any) -> Any:
        if self._labels is not None:
            label = self._labels[j]
            return shortened(label if isinstance(label, str) else f"column {label}")
        place = tuple(map(int, np.unravel_index(range(len(self))[j], self._shape)))
        return self._alone if len(self) == 1 else f"column {place if len(place) > 1 else j}"


def means_of(fit: Any) -> np.ndarray:
    """`fit.mean` as a row of numbers for each group, or as one row."""
    mean = fit.mean
    if fit.groups is None or is_plain(type(mean)) or getattr(mean, "ndim", 2) == 1:
        return real_array(mean, "mean").reshape(1 if fit.groups is None else len(mean), -1)
    # A frame's first columns may hold the groups' labels.
    columns = (
        [c for _, c in mean.items()] if is_pandas(mean) else [*as_narwhals(mean).iter_columns()]
    )
    parts: list[np.ndarray] = []
    missing = 1 if fit.column_names is None else len(fit.column_names)
    while missing > 0:
        parts.append(real_array(columns.pop(), "mean").reshape(len(mean), -1))
        missing -= parts[-1].shape[1]
    return np.hstack(parts[::-1])


def sizes_of(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    """How many rows each group has, and how many of them were removed."""
    places, length = fit.groups + 1, len(fit.mean) + 1
    rows, removed = (np.bincount(own, minlength=length) for own in (places, places[fit.outliers]))
    return rows[1:], removed[1:]


def group_name(labels: Sequence | None, k: int) -> str:
    """A fit from an earlier release has no `labels`."""
    label = f"#{k}" if labels is None else labels[k]
    return shortened(", ".join(map(str, label)) if isinstance(label, tuple) else str(label))


def witness(fit: Any, table: Table) -> np.ndarray | None:
    """Some of the rows that the mean does not vouch for, which people often go on to overwrite."""
    if not isinstance(table.cells, np.ndarray):
        return None
    touched = fit.outliers
    if fit.cells is not None:
        touched = touched | arrange(fit.cells, fit._input[1]).view().any(axis=1)
    rows = np.flatnonzero(touched)
    rows = rows[:: 1 + len(rows) * table.d // _WITNESS_CELLS]
    cells = table.cells[None]
    cells = cells[np.unravel_index(rows, cells.shape[: table.row_axes + 1])]
    # Sorted, since the fit may have read the columns in another order.
    return np.sort(core_array(cells).reshape(len(rows), table.d))


def _table(X: Any, axis: Axis, names: tuple | None) -> Table:
    # As text, since a name may be NaN.
    if names is not None and axis == 0 and str(column_names(X)) != str(list(names)):
        # A frame may have gained columns, such as the fit's own mask.
        X = in_order(X, names, "X")
    if is_sparse(X):
        return sparse_table(X, axis) if X.ndim > 1 else as_table(X.toarray(), axis)
    X = dask_frames.as_array(X)[0] if is_dask_frame(X) else X
    return arrange(X, axis) if is_dask(X) else as_table(X, axis)


def _array(labels: tuple) -> np.ndarray:
    return np.fromiter(labels, object, len(labels))
