"""Distances from the ellipsoid of some rows, and what a Gaussian would make of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from robustcore._common.checks import Floats, Mask
from robustcore._groups.metric import Metric, squared_lengths

#: A share of the mean variance. Columns that follow from others leave directions of mere rounding.
RIDGE = 1e-5
# The ridge keeps the first steps from settling on rows that share one value of a discrete column.
_CONCENTRATIONS, _START_RIDGE = 3, 0.01
# In fewer dimensions the mean sees every group, and distances cannot tell a Gaussian from others.
_FEWEST_DIMENSIONS = 3.5
# A Gaussian cloud's distances, at these quantiles, are this near their law, as a share.
_QUANTILES, _TOLERANCE = np.array([0.1, 0.5, 0.9, 0.98]), 0.25


@dataclass(frozen=True)
class Cloud:
    """The ellipsoid of the rows `inner`, and every row's squared distance as if it were new."""

    metric: Metric
    inner: Mask
    squares: Floats

    @classmethod
    def of(
        cls, rows: Floats, inner: Mask, blur: Floats, threads: int, ridge: float = RIDGE
    ) -> Self:
        metric = Metric.learn(rows if inner.all() else rows[inner], ridge, threads, blur)
        squares, m = squared_lengths(metric.white(rows)), np.count_nonzero(inner)
        squares[inner] *= m / np.maximum(m - 1 - m * squares[inner], 1e-9)
        return cls(metric, inner, squares)

    @classmethod
    def tightest(cls, rows: Floats, count: int, blur: Floats, threads: int) -> Self:
        """Of `count` rows, by the concentration steps of Rousseeuw and Van Driessen (1999)."""
        inner = nearest(squared_lengths(rows), count)
        for _ in range(_CONCENTRATIONS):
            metric = Metric.learn(rows[inner], _START_RIDGE, threads, blur)
            inner = nearest(squared_lengths(metric.white(rows)), count)
        return cls.of(rows, inner, blur, threads)

    def new_squares(self, rows: Floats) -> Floats:
        return squared_lengths(self.metric.white(rows))

    @property
    def law(self) -> tuple[float, float]:
        """Of Fisher's F, which a Gaussian's `squares` follow but for a factor."""
        d = max(float(self.metric.squares.sum()), 1)
        return d, max(np.count_nonzero(self.inner) - d, 1)

    def is_gaussian(self) -> bool:
        if self.law[0] < _FEWEST_DIMENSIONS:
            return False
        found = np.cbrt(np.quantile(self.squares[self.inner], _QUANTILES))
        expected = np.cbrt(special.fdtri(*self.law, _QUANTILES))
        found, expected = found * expected[1], expected * found[1]
        return bool((abs(found - expected) <= _TOLERANCE * abs(expected - expected[1])).all())


def nearest(distances: Floats, count: int) -> Mask:
    chosen = np.zeros(len(distances), dtype=bool)
    chosen[np.argsort(distances, kind="stable")[:count]] = True
    return chosen
