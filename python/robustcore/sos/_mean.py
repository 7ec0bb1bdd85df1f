"""The entry points: check the input, bring it to unit scale, and run one of the programs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore import fit_mean
from robustcore._common.checks import integer, number
from robustcore._common.scale import robust_centre
from robustcore._input.table import (
    Table,
    as_table,
    non_finite_error,
    tolerated_non_finite,
    warn_non_finite,
)
from robustcore.linalg import top_eigenpairs
from robustcore.sos._degree2 import lightest_weights
from robustcore.sos._degree4 import filtered_weights
from robustcore.sos._result import SosFit

# By degree, the largest d and the largest n * d^2. Time limits the first three, memory the last.
MAX_COLUMNS = {2: 32, 4: 16}
MAX_CELLS = {2: 2_000_000, 4: 50_000_000}
MIN_COUNTED_COLUMNS = 5  # with fewer columns a row gets hardly any cheaper
# Rows this many times farther out than all but eps of the rest could keep next to no weight.
# Dropping them first keeps the programs well conditioned.
FAR = 100
DIRECTION_TOLERANCE = 1e-3  # the hybrid needs directions of high variance, not exact eigenvectors


def sos_mean(
    X: ArrayLike,
    eps: float,
    degree: int = 2,
    *,
    n_directions: int | None = None,
    nan_policy: str = "omit",
    seed: int = 0,
) -> Any:
    """The mean of the rows of `X`, made robust by semidefinite programming.

    Parameters
    ----------
    X : array_like of shape (n, d)
        The rows, in any form that `robustcore.robust_mean` takes from memory.
    eps : float
        An upper bound on the corrupted share of the rows, in [0, 0.5). Pass it by name, as to
        `robust_mean`, whose second argument is `axis`.
    degree : {2, 4}
        2 removes a share `eps` of the weight so as to minimise the covariance's top eigenvalue. It
        takes d <= 32 and ``n * max(d, 5)^2 <= 2e6``. 4 filters on a sum-of-squares certificate for
        fourth moments. It takes d <= 16 and ``n * max(d, 5)^2 <= 5e7``.
    n_directions : int, optional
        Use the hybrid, for any d: run the fast filter, and redo its estimate within this many of
        its leading directions. The limits then apply to `n_directions` in place of d.
    nan_policy : {"omit", "raise"}
        Whether rows with NaN, infinity or a masked cell are left out with a warning, or refused.
    seed : int
        For the fast filter, which also gives degree 2 its starting point.

    Returns
    -------
    ndarray or Series
        The estimate, shaped and typed as ``np.mean(X, axis=0)`` would be.

    See Also
    --------
    fit_sos : The same, with the weights and the certificate.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:50] = 20
    >>> bool(np.allclose(sos_mean(X, eps=0.1), X[50:].mean(axis=0), atol=0.01))
    True
    """
    return _fit(X, eps, degree, n_directions, nan_policy, seed).mean


def fit_sos(
    X: ArrayLike,
    eps: float,
    degree: int = 2,
    *,
    n_directions: int | None = None,
    nan_policy: str = "omit",
    seed: int = 0,
) -> SosFit:
    """`sos_mean`, with the weights and the certificate. It takes the same arguments.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:50] = 20
    >>> fit = fit_sos(X, eps=0.1, degree=4)
    >>> bool(fit.weights[:50].max() < 0.01), fit.error_bound(0.1, sigma=1.4) < 0.7
    (True, True)
    """
    return _fit(X, eps, degree, n_directions, nan_policy, seed)


def _fit(
    X: ArrayLike, eps: float, degree: int, n_directions: int | None, nan_policy: str, seed: int
) -> SosFit:
    eps, seed = number(eps, "eps", 0, 0.5, "[)"), integer(seed, "seed", 0, 2**64 - 1)
    if integer(degree, "degree") not in MAX_COLUMNS:
        raise ValueError(f"degree must be 2 or 4, not {degree}")
    table = as_table(X)
    if n_directions is not None:
        n_directions = min(integer(n_directions, "n_directions", 1), table.d)
    _check_size(table, degree, n_directions)
    spoilt, columns = table.non_finite()
    if (count := int(spoilt.sum())) > tolerated_non_finite(table, nan_policy):
        raise non_finite_error(table, spoilt, columns)
    if count:
        warn_non_finite(count, table.n)

    rows = table.matrix()[~spoilt] if count else table.matrix()
    if n_directions is None:
        fit = _direct(rows, eps, degree, seed)
    else:
        fit = _hybrid(rows, eps, degree, n_directions, seed)
    weights = np.zeros(table.n)
    weights[~spoilt] = fit.weights
    return replace(fit, mean=table.result(fit.mean), weights=weights)


def _check_size(table: Table, degree: int, n_directions: int | None) -> None:
    d, most = n_directions or table.d, MAX_COLUMNS[degree]
    if d > most and n_directions:
        raise ValueError(f"n_directions must be at most {most} for degree {degree}")
    if d > most:
        raise ValueError(
            f"X has {d} columns, and degree {degree} takes at most {most}: "
            "pass n_directions=6, say, for the hybrid"
        )
    most = MAX_CELLS[degree] // max(d, MIN_COUNTED_COLUMNS) ** 2
    if table.n > most:
        raise ValueError(
            f"X has {table.n} rows, and degree {degree} takes at most {most} in {d} dimensions: "
            "use a sample of them, or robust_mean"
        )


def _direct(rows: np.ndarray, eps: float, degree: int, seed: int) -> SosFit:
    """Run the program on all columns."""
    halves = rows.astype(np.float64) / 2  # so that no difference overflows
    center = robust_centre(halves)
    distances = np.abs(halves - center).max(axis=1)
    unit = float(np.sort(distances)[-1 - math.floor(eps * len(rows))])
    near = distances / FAR <= unit
    weights = near.astype(np.float64)
    if unit == 0:  # all but eps of the rows are the same
        return SosFit(2 * center, weights, degree, 0.0)

    scaled = np.where(near[:, None], halves - center, 0) / unit
    if degree == 2:
        # The alternation finds a local minimum, so it needs a start that is robust already.
        start = fit_mean(scaled[near], eps=eps, method="filter", seed=seed).mean
        weights[near], moment = lightest_weights(scaled[near], (1 - eps) * len(rows), start)
    else:
        weights, moment = filtered_weights(scaled, weights, eps)
    mean = 2 * (center + unit * (weights @ scaled / weights.sum()))
    return SosFit(mean, weights, degree, 2 * (unit * moment ** (1 / degree)))


def _hybrid(rows: np.ndarray, eps: float, degree: int, k: int, seed: int) -> SosFit:
    """Keep the filter's mean, except in the directions in which it is least sure."""
    coarse = fit_mean(rows, eps=eps, method="filter", seed=seed)
    pairs = top_eigenpairs(rows, k, coarse.weights, tolerance=DIRECTION_TOLERANCE, seed=seed)
    directions = pairs.vectors.astype(np.float64)
    table, center = as_table(rows), coarse.mean.astype(np.float64)
    shrink = 2 * math.sqrt(table.d)  # so that no coordinate overflows
    coordinates = np.vstack(
        [
            (rows[part].astype(np.float64) / shrink - center / shrink) @ directions.T
            for part in table.row_slices()
        ]
    )
    fine = _direct(coordinates, eps, degree, seed)
    mean = center + shrink * fine.mean @ directions
    return SosFit(mean, fine.weights, degree, shrink * fine.spread, directions, coarse)
