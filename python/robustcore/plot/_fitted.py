"""A fit's rows, as the pictures need them."""

from typing import Any

import numpy as np

from robustcore._common.checks import Floats, integer
from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore._mean.fitted import Fitted
from robustcore._mean.summary import column_of, dense

# More points only blacken the picture.
MOST_POINTS = 4000
_MOST_CELLS = 1 << 24


def checked(fit: MeanFit) -> MeanFit:
    if not isinstance(fit, MeanFit):
        raise TypeError(f"fit must be the result of fit_mean, not {type(fit).__name__}")
    return fit


def sample(masks: list[np.ndarray], budget: int) -> np.ndarray:
    """Rows of each mask in proportion, except that a few removed rows must not drop out."""
    whole, parts = sum(map(np.count_nonzero, masks)), []
    for rows in map(np.flatnonzero, masks):
        size = max(budget * len(rows) // max(whole, 1), budget // 10)
        parts.append(np.random.default_rng(0).permutation(rows)[:size])
    return np.sort(np.concatenate(parts))


class FittedRows(Fitted):
    def __init__(self, fit: MeanFit, X: Any, axis: Axis) -> None:
        super().__init__(checked(fit), X, axis)
        self.finite = np.ones(self.table.n, bool)
        for step in fit.steps:
            self.finite[step.rows] &= step.reason != "non-finite"
        self.budget = max(min(MOST_POINTS, _MOST_CELLS // self.table.d), 40)

    def require_one_group(self) -> None:
        if self.fit.groups is not None:
            raise ValueError("this plot does not work with by; use plot.groups, or fit one group")

    def take(self, rows: Any) -> Floats:
        """These rows, in ascending order, with the mean in the cells that the fit left out."""
        cells = dense(self.X[rows])
        if self.left_out is None:
            return cells
        return np.where(self.left_out[rows], np.nan_to_num(self.means[0]), cells)

    def column(self, column: Any) -> tuple[int, Floats]:
        """The position and values of the column of this name, or else of that which moved most."""
        labels, d = self.fit.column_names, self.table.d
        if column is None:
            j = 0 if d == 1 else int(self.moved.max(axis=0).argmax())
        elif labels is not None and column in labels:
            j = labels.index(column)
        elif isinstance(column, str):
            raise ValueError(f"column must be a position or a name of X's, not {column!r}")
        elif (j := integer(column, "column", 0)) >= d:
            raise ValueError(f"column must be below {d}, not {j}")
        return j, column_of(self.X, j)
