"""The classical robust estimators. Under attack their error grows with the dimension."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._common.distance import lengths
from robustcore._input.libraries import is_dask, is_dask_frame
from robustcore._input.reducers import FIRST_AXIS, axis_meant, holds_samples
from robustcore._input.table import (
    Axis,
    NanPolicy,
    Table,
    as_table,
    non_finite_error,
    tolerated_non_finite,
    warn_non_finite,
)

# The largest cell is scaled into this range of powers of two, so that no length overflows and no
# step is lost among the subnormal numbers.
_EXPONENTS = (0, 1000)
_ROUNDING = np.finfo(np.float64).eps


def coordinate_median(
    X: ArrayLike, axis: Axis = FIRST_AXIS, *, nan_policy: NanPolicy = "omit"
) -> Any:
    """The median of each column.

    Parameters
    ----------
    X, axis, nan_policy
        As for `robust_mean`, except that `X` may not be a group-by or from Dask.

    Returns
    -------
    ndarray, scalar or pandas.Series

    Examples
    --------
    >>> coordinate_median([[1, 10], [2, 30], [900, 20]])
    array([ 2., 20.])
    """
    table, kept = _finite_rows(X, axis_meant(axis), nan_policy)
    return table.result(_by_column(table, kept, _medians))


def trimmed_mean(
    X: ArrayLike, axis: Axis = FIRST_AXIS, *, eps: float = 0.1, nan_policy: NanPolicy = "omit"
) -> Any:
    """The mean of each column without its lowest and its highest values.

    Parameters
    ----------
    X, axis, nan_policy
        As for `robust_mean`, except that `X` may not be a group-by or from Dask.
    eps : float in [0, 0.5)
        The share cut from each end, rounded down to whole rows.

    Returns
    -------
    ndarray, scalar or pandas.Series

    Examples
    --------
    >>> float(trimmed_mean([-50, 1, 2, 6, 900], eps=0.2))
    3.0
    """
    eps = number(eps, "eps", 0, 0.5, "[)")
    table, kept = _finite_rows(X, axis_meant(axis), nan_policy)
    n = int(np.count_nonzero(kept))
    # 0.29 * 100 is just below 29.
    cut = min(int(eps * n * (1 + 1e-12)), (n - 1) // 2)
    return table.result(_by_column(table, kept, lambda lines: _middle_means(lines, cut)))


def geometric_median(
    X: ArrayLike,
    axis: Axis = FIRST_AXIS,
    *,
    nan_policy: NanPolicy = "omit",
    tolerance: float = 1e-10,
    max_iter: int = 1000,
) -> Any:
    """The point with the least total distance to the rows. If that is a row, exactly that row.

    Parameters
    ----------
    X, axis, nan_policy
        As for `robust_mean`, except that `X` may not be a group-by or from Dask.
    tolerance : float
        Stop at a step this small, relative to the median distance to the rows.
    max_iter : int
        After this many steps, warn and return the point reached.

    Returns
    -------
    ndarray, scalar or pandas.Series

    Examples
    --------
    >>> geometric_median([[0, 0], [2, 0], [0, 2], [2, 2], [1, 1], [900, 900]])
    array([1., 1.])
    """
    tolerance, max_iter = number(tolerance, "tolerance", 0), integer(max_iter, "max_iter", 1)
    if holds_samples(X, axis):  # in one dimension the two medians are the same
        return coordinate_median(X, axis, nan_policy=nan_policy)
    table, kept = _finite_rows(X, axis_meant(axis), nan_policy)
    rows = _ScaledRows(table, kept)
    point = rows.scaled(_by_column(table, kept, _medians))
    for _ in range(max_iter):
        previous, (point, typical) = point, _weiszfeld_step(rows, point)
        beyond_rounding = np.maximum(np.abs(point - previous) - _ROUNDING * np.abs(point), 0)
        if lengths(beyond_rounding) <= tolerance * typical:
            break
    else:
        message = f"geometric_median did not converge in max_iter={max_iter} steps"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return table.result(np.ldexp(point, -rows.exponent))


def _finite_rows(X: ArrayLike, axis: Axis, nan_policy: str) -> tuple[Table, np.ndarray]:
    if is_dask(X) or is_dask_frame(X):
        raise TypeError("X is a Dask array or frame; pass X.compute(), or use robust_mean")
    table = as_table(X, axis)
    tolerated = tolerated_non_finite(table, nan_policy)
    rows, columns = table.non_finite()
    count = int(np.count_nonzero(rows))
    if count > tolerated:
        raise non_finite_error(table, rows, columns)
    if count:
        warn_non_finite(count, table.n)
    return table, ~rows


def _by_column(table: Table, kept: np.ndarray, summary: Callable[[np.ndarray], Floats]) -> Floats:
    """`summary` of the columns, which it gets as sorted lines."""
    found = []
    for part in table.column_slices():
        lines = np.ascontiguousarray(table.block(columns=part)[kept].T)
        lines.sort()
        found.append(summary(lines))
    return np.concatenate(found)


def _medians(lines: np.ndarray) -> Floats:
    return _middle_means(lines, (lines.shape[1] - 1) // 2)


def _middle_means(lines: np.ndarray, cut: int) -> Floats:
    middle = lines[:, cut : lines.shape[1] - cut].astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        means = middle.mean(axis=1)
    # Dividing first avoids overflow, but would round away the smallest numbers.
    huge = ~np.isfinite(means)
    with np.errstate(over="ignore"):
        means[huge] = (middle[huge] / middle.shape[1]).sum(axis=1)
    # Clipping makes the mean of equal values exact.
    return np.clip(means, middle[:, 0], middle[:, -1])


class _ScaledRows:
    """The rows of a table, times a power of two."""

    def __init__(self, table: Table, kept: np.ndarray) -> None:
        self.table, self.kept = table, kept
        parts = (table.block(part)[kept[part]] for part in table.row_slices())
        top = np.frexp(max(float(np.abs(part).max(initial=0)) for part in parts))[1]
        self.exponent = int(np.clip(top, *_EXPONENTS) - top)

    def scaled(self, cells: np.ndarray) -> Floats:
        cells = cells.astype(np.float64, copy=False)
        return np.ldexp(cells, self.exponent) if self.exponent else cells

    def gaps(self, point: Floats) -> Iterator[tuple[slice, Floats]]:
        """Each block of rows less `point`, with zeros for the rows that are not kept."""
        for part in self.table.row_slices():
            with np.errstate(over="ignore"):
                gaps = self.scaled(self.table.block(part)) - point
            gaps[~self.kept[part]] = 0
            yield part, gaps


def _weiszfeld_step(rows: _ScaledRows, point: Floats) -> tuple[Floats, float]:
    """The next point, and the median distance to this one.

    Weiszfeld's step bounds every distance by a parabola, and so crawls near a row. Here the
    distance to the nearest row stays exact, and the step lands on that row if it is the answer.
    """
    table, kept = rows.table, rows.kept
    distances = np.concatenate([lengths(gaps) for _, gaps in rows.gaps(point)])
    nearest = int(np.where(kept, distances, np.inf).argmin())
    anchor = rows.scaled(table.block(slice(nearest, nearest + 1))[0])
    copies, pull = np.zeros(table.n, bool), np.zeros(table.d)
    for part, gaps in rows.gaps(point):
        near = np.flatnonzero(kept[part] & (distances[part] <= distances[nearest] * (1 + 1e-9)))
        copies[part][near] = (rows.scaled(table.block(part)[near]) == anchor).all(axis=1)
        gaps /= np.where(kept[part] & ~copies[part], distances[part], np.inf)[:, None]
        pull += gaps.sum(axis=0)
    others = distances[kept & ~copies]
    if not len(others):
        return anchor, 0.0
    # One over the sum of the distances' reciprocals, which may themselves overflow.
    give = others.min() / np.sum(others.min() / others)
    offset = point - anchor + pull * give
    reach, hold = lengths(offset), np.count_nonzero(copies) * give
    moved = anchor if reach <= hold * (1 + 1e-12) else anchor + offset * (1 - hold / reach)
    return moved, float(np.median(distances[kept]))
