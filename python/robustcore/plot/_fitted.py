"""A fit together with its table."""

from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input import dask_frames
from robustcore._input.arrays import real_array
from robustcore._input.libraries import is_dask, is_dask_frame, is_sparse
from robustcore._input.sparse import sparse_table
from robustcore._input.table import Axis, Table, arrange, as_table
from robustcore._mean import MeanFit

# More points only blacken the picture.
_MOST_ROWS = 4000
_MOST_CELLS = 1 << 24
# Well above the rounding of sums in single precision.
_MEAN_TOLERANCE = 1e-4


def checked(fit: MeanFit) -> MeanFit:
    if not isinstance(fit, MeanFit):
        raise TypeError(f"fit must be the result of fit_mean, not {type(fit).__name__}")
    return fit


class FittedRows:
    """The rows as the fit saw them: with the mean in the cells that it left out."""

    def __init__(self, fit: Any, X: Any, axis: Axis) -> None:
        if checked(fit).groups is not None:
            raise ValueError("this plot does not work with by; fit the one group that you want")
        if X is None:
            if fit._input is None:
                raise ValueError("a pickled or copied fit does not hold its table; pass it as X")
            X, axis = fit._input
        X = dask_frames.as_array(X)[0] if is_dask_frame(X) else X
        self.fit, self.table = fit, _table(X, axis)
        self.given = np.ones(len(fit.weights)) if fit.sample_weight is None else fit.sample_weight
        self.weights = fit.weights * self.given
        self.mean = np.nan_to_num(real_array(fit.mean, "mean").ravel())
        shape, fitted = (self.table.n, self.table.d), (len(fit.weights), len(self.mean))
        if shape != fitted:
            raise ValueError(f"X has {shape} rows and columns, but the fit was of {fitted}")
        if fit.cells is not None:
            left_out = arrange(fit.cells, axis).view()
            self.table = Table(np.where(left_out, self.mean, self.table.view()), 1, *shape)
        if not is_dask(X) and not self._has_the_fitted_mean():
            raise ValueError("X is not the table that was fitted, or has changed since")
        self.finite = np.ones(self.table.n, bool)
        for step in fit.steps:
            self.finite[step.rows] &= step.reason != "non-finite"
        self.present = self.given > 0
        self.budget = max(min(_MOST_ROWS, _MOST_CELLS // self.table.d), 40)

    def sample(self, mask: np.ndarray, size: int) -> np.ndarray:
        eligible = np.flatnonzero(mask & self.finite & self.present)
        return np.random.default_rng(0).permutation(eligible)[:size]

    def take(self, rows: np.ndarray) -> Floats:
        """These rows, which must be in ascending order."""
        cells = self.table.view()[rows]
        return np.asarray(cells.toarray() if is_sparse(cells) else cells, np.float64)

    def _has_the_fitted_mean(self) -> bool:
        table, shares = self.table, self.weights / self.weights.sum()
        mean, size = np.zeros((2, table.d))
        for part in [slice(None)] if is_sparse(table.cells) else table.row_slices():
            counted = shares[part] > 0
            block = table.cells if is_sparse(table.cells) else table.block(part)
            block, weights = block[counted], shares[part][counted]
            mean += weights @ block
            size += weights @ abs(block)
        rounding = np.finfo(self.mean.dtype)
        slack = max(_MEAN_TOLERANCE, rounding.eps) * (size + size.mean()) + rounding.tiny
        return bool((np.abs(mean - self.mean) <= slack).all())


def _table(X: Any, axis: Axis) -> Table:
    if is_sparse(X):
        return sparse_table(X, axis) if X.ndim > 1 else as_table(X.toarray(), axis)
    return arrange(X, axis) if is_dask(X) else as_table(X, axis)
