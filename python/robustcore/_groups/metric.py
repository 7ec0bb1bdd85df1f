"""Coordinates in which some rows have no widest direction."""

from typing import NamedTuple, Self

import numpy as np

from robustcore._common.checks import Floats
from robustcore.linalg import covariance

_LEAST_RIDGE = np.finfo(np.float64).eps ** 2
# Rounding may give a row that alone spans a direction a leverage of 1 or more.
_MOST_LEVERAGE = 1 - 1e-12


class Metric(NamedTuple):
    """It whitens so that a fitted row's squared length is its leverage in a ridge regression.

    `squares` holds the whitened columns' sums of squares, which the ridge keeps under 1.
    """

    centre: Floats
    whitening: Floats
    squares: Floats

    @classmethod
    def learn(cls, rows: Floats, ridge: float, threads: int, blur: Floats | float = 0.0) -> Self:
        """`ridge` is a share of the mean variance, and `blur` a variance to add to each column."""
        matrix = covariance(rows, n_threads=threads)
        matrix[np.diag_indices_from(matrix)] += blur
        variances, axes = np.linalg.eigh(matrix)
        variances = np.maximum(variances, 0)
        padded = variances + max(ridge * variances.mean(), _LEAST_RIDGE)
        return cls(rows.mean(axis=0), axes / np.sqrt(len(rows) * padded), variances / padded)

    def white(self, rows: Floats) -> Floats:
        """The columns are principal axes, the widest last."""
        white = rows @ self.whitening
        white -= self.centre @ self.whitening
        return white


def squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def leverages(white: Floats) -> Floats:
    return np.minimum(squared_lengths(white), _MOST_LEVERAGE)
