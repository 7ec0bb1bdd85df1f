"""A covariance in factors, so that it can be used without forming a d x d matrix."""

from dataclasses import dataclass

import numpy as np

from robustcore._common.checks import Floats
from robustcore._stored import Stored

#: With fewer rows a column, the sample covariance is too noisy to invert.
ROWS_PER_COLUMN = 3
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Model(Stored, kind="CovarianceModel"):
    """In columns divided by `units`: `variances` along `axes`, and `rest` across them."""

    units: Floats
    axes: Floats
    variances: Floats
    rest: float

    def matrix(self, power: int) -> Floats:
        """The covariance for 1, and its inverse for -1."""
        rest = self.rest**power if len(self.axes) < len(self.units) else 0.0
        matrix = (self.axes.T * (self.variances**power - rest)) @ self.axes
        matrix[np.diag_indices_from(matrix)] += rest
        return (matrix + matrix.T) / 2 * np.outer(self.units**power, self.units**power)

    def log_determinant(self) -> float:
        across = (len(self.units) - len(self.axes)) * np.log(self.rest)
        return float(2 * np.log(self.units).sum() + np.log(self.variances).sum() + across)

    def squared_distances(self, rows: np.ndarray, location: Floats) -> Floats:
        found = np.empty(len(rows))
        for part in row_blocks(*rows.shape):
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = (rows[part] - location) / self.units
                along = scaled @ self.axes.T
                squares = along**2 @ (1 / self.variances)
                if len(self.axes) < len(self.units):
                    squares += ((scaled - along @ self.axes) ** 2).sum(axis=1) / self.rest
            found[part] = np.where(np.isnan(squares), np.inf, squares)
        return found


def row_blocks(n: int, d: int) -> list[slice]:
    """Parts of `n` rows of `d` columns, small enough to copy freely."""
    step = max(_BLOCK_CELLS // d, 1)
    return [slice(start, start + step) for start in range(0, n, step)]
