"""Exact depth, and what it costs."""

import math

import numpy as np
from numpy.typing import NDArray

from robustcore import _robustcore
from robustcore.depth._batches import in_batches
from robustcore.depth._flat import MOST_DIMENSIONS
from robustcore.depth._frame import Cloud

# Steps for one point that count as cheap: 5,000 rows in three dimensions.
_CHEAP_STEPS = 5000 * 5001
# Steps for a whole call that are granted on request, even if no point is cheap.
_MOST_STEPS = 10**10


def is_cheap(rows: Cloud) -> bool:
    n, d = rows.values.shape
    return d <= 2 or (d <= MOST_DIMENSIONS and _steps(n, d) <= _CHEAP_STEPS)


def require_affordable(n_points: int, rows: Cloud) -> None:
    n, d = rows.values.shape
    if d > MOST_DIMENSIONS:
        reason = f"X spans more than {MOST_DIMENSIONS} dimensions"
    elif not is_cheap(rows) and (steps := n_points * _steps(n, d)) > _MOST_STEPS:
        reason = (
            f"{n_points} point(s) among {n} rows in {d} dimensions take {steps:.1e} steps, "
            f"and the limit is {_MOST_STEPS:.0e}"
        )
    else:
        return
    raise ValueError(f"method='exact' is too costly: {reason}; use method='approximate'")


def exact_counts(points: Cloud, rows: Cloud, n_threads: int) -> NDArray[np.int64]:
    """For each point, the least number of rows in a closed halfspace through it."""
    n, d = rows.values.shape
    if d == 0:
        return np.full(len(points.values), n)
    if d == 1:
        lows, highs = (np.sort(rows.values + sign * rows.slack, axis=None) for sign in (-1, 1))
        below = lows.searchsorted(points.values + points.slack, "right")
        above = n - highs.searchsorted(points.values - points.slack, "left")
        return np.minimum(below, above)[:, 0]

    def count(batch: slice) -> NDArray[np.int64]:
        return _robustcore.exact_depths(points.take(batch), rows, n_threads)

    return in_batches(count, len(points.values), _steps(n, d), n_threads)


def _steps(n: int, d: int) -> int:
    """Every set of up to d - 2 pivots costs a pass over the rows."""
    return n * sum(math.comb(n, pivots) for pivots in range(d - 1))
