"""The distances between distributions that the bounds take."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.spatial.distance import cdist

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._common.distance import safe_exponent
from robustcore._common.progress import progress
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import require_same_names

_MAX_MATCHED_ROWS = 4000  # matching is cubic in the number of rows at worst
_MAX_TRANSPORT_PAIRS = 250_000  # rows of unequal samples must be split, which takes more searches


def total_variation_distance(p: ArrayLike, q: ArrayLike) -> float:
    """The total variation distance between two distributions on the same finite set.

    Parameters
    ----------
    p, q : array_like
        Probabilities or counts, of one shape. Each is divided by its sum.

    Returns
    -------
    float
        Half the L1 distance, in [0, 1].

    Examples
    --------
    >>> total_variation_distance([50, 50], [0.75, 0.25])
    0.25
    """
    first, second = _shares(p, "p"), _shares(q, "q")
    if first.shape != second.shape:
        raise ValueError(f"p has shape {first.shape}, but q has shape {second.shape}")
    require_same_names("index", p=p, q=q)
    if first.ndim == 2:
        require_same_names("columns", p=p, q=q)
    return min(1.0, float(np.abs(first - second).sum() / 2))


def earth_mover_distance(X: ArrayLike, Y: ArrayLike) -> float:
    """The exact Euclidean earth mover's distance between two samples.

    This is the distance between the samples themselves. In high dimension it stays large even
    when both come from one distribution.

    With several columns any row may go to any other, so memory grows as `n m`, and time up to
    the cube of the rows.

    Parameters
    ----------
    X, Y : array_like of shape (n, d) and (m, d), or (n,) and (m,)
        With one column, any sizes. Otherwise `n = m <= 4000`, or `n m <= 250000`.

    Returns
    -------
    float
        The least mean distance that rows travel when X is moved onto Y.

    Examples
    --------
    >>> earth_mover_distance([[0, 0], [1, 0]], [[4, 4], [3, 4]])
    5.0
    """
    source, target = finite_array(X, "X", (1, 2)), finite_array(Y, "Y", (1, 2))
    n, m = len(source), len(target)
    source, target = source.reshape(n, -1), target.reshape(m, -1)
    if source.shape[1] != target.shape[1]:
        raise ValueError(f"X has {source.shape[1]} columns, but Y has {target.shape[1]}")
    up = safe_exponent(source, target)
    source, target = np.ldexp(source, up), np.ldexp(target, up)
    if source.shape[1] == 1:
        return float(np.ldexp(stats.wasserstein_distance(source[:, 0], target[:, 0]), -up))
    require_same_names("columns", X=X, Y=Y)
    if not (n == m <= _MAX_MATCHED_ROWS or n * m <= _MAX_TRANSPORT_PAIRS):
        raise ValueError(
            f"X and Y have {n} and {m} rows, too many for an exact distance; "
            f"subsample both to one size, at most {_MAX_MATCHED_ROWS}"
        )
    costs = cdist(source, target) if n >= m else cdist(target, source)
    with progress("earth_mover_distance", len(costs), "rows") as show:
        return float(np.ldexp(_robustcore.least_mean_cost(costs, show), -up))


def _shares(value: ArrayLike, name: str) -> Floats:
    mass = finite_array(value, name)
    if mass.min() < 0 or mass.max() == 0:
        raise ValueError(f"{name} must hold probabilities or counts: none negative, not all zero")
    mass = mass / mass.max()  # so that the sum cannot overflow
    return mass / mass.sum()
