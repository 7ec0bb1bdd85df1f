"""A centre and a unit that a minority of wild rows cannot move, for cells of any size."""

from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats

#: A Gaussian's standard deviation over its median absolute deviation.
MAD_TO_SD = 1.4826

_HUGE, _TINY = np.finfo(np.float64).max, np.finfo(np.float64).tiny


class Scale(NamedTuple):
    """One centre and one positive unit for each column."""

    centre: Floats
    unit: Floats

    def standardised(self, rows: np.ndarray, farthest: float = np.inf) -> Floats:
        """``(rows - centre) / unit`` as a new array, clipped to `farthest` units."""
        offsets = _quarter_offsets(rows, self.centre)
        with np.errstate(over="ignore"):
            offsets /= self.unit
            offsets *= 4
        return offsets.clip(-farthest, farthest, out=offsets)


def robust_centre(rows: np.ndarray) -> Floats:
    """The median of each column, which unlike NumPy's does not overflow."""
    return 4 * np.median(np.multiply(rows, 0.25, dtype=np.float64), axis=0, overwrite_input=True)


def robust_scale(rows: np.ndarray, by_column: bool = True) -> Scale:
    """The median of each column of the finite `rows`, and the median distance from it.

    Distances of zero do not count, so a column that is mostly constant is measured by its other
    cells, and a constant one borrows the usual unit. Without `by_column` all columns share one
    unit, which keeps the rows' geometry: a row's distance is then that of its farthest cell.
    """
    centre = robust_centre(rows)
    sizes = _quarter_offsets(rows, centre)
    np.abs(sizes, out=sizes)
    units = _positive_medians(sizes if by_column else sizes.max(axis=1, keepdims=True))
    units[units == 0] = _positive_medians(units[:, None].copy())[0] or 0.25
    return Scale(centre, np.full(len(centre), 4 * units.clip(_TINY, _HUGE / 4)))


def _quarter_offsets(rows: np.ndarray, centre: Floats) -> Floats:
    """In quarters no difference overflows, and nothing is rounded."""
    offsets = np.multiply(rows, 0.25, dtype=np.float64)
    offsets -= centre / 4
    return offsets


def _positive_medians(sizes: Floats) -> Floats:
    """The upper median of each column's positive cells, or 0. It sorts `sizes` in place."""
    sizes.sort(axis=0)
    middle = (np.count_nonzero(sizes == 0, axis=0) + len(sizes)) // 2
    return sizes[np.minimum(middle, len(sizes) - 1), np.arange(sizes.shape[1])]
