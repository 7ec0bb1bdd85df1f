"""Weighted covariance and its leading eigenpairs, on the kernels behind the robust mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustcore import _robustcore
from robustcore._common.checks import Floats, integer, number
from robustcore._common.threads import thread_count
from robustcore._input.arrays import finite_array
from robustcore._input.table import as_table, core_dtype
from robustcore._stored import Stored

__all__ = ["Eigenpairs", "covariance", "top_eigenpairs"]

# Well above the rounding of the products, so that the default can always be reached.
_TOLERANCES = {4: 1e-5, 8: 1e-9}


@dataclass(frozen=True, eq=False)
class Eigenpairs(Stored):
    """The leading eigenpairs of a covariance matrix ``C``.

    Attributes
    ----------
    values : ndarray of shape (k,)
        In descending order. Each approaches its eigenvalue from below.
    vectors : ndarray of shape (k, d)
        Orthonormal rows, each with its largest component positive.
    residuals : ndarray of shape (k,)
        ``norm(C @ v - value * v)`` for each pair, apart from the rounding of the products with
        ``C``. Some eigenvalue of ``C`` lies within that distance of each value.
    converged : bool
        False if the passes ran out before every residual met the tolerance.
    """

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray
    converged: bool


def covariance(
    X: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    ddof: int = 0,
    n_threads: int | None = None,
) -> np.ndarray:
    """The weighted covariance of the rows of `X`, usually in one pass and without a copy.

    By default this is ``sum(w * outer(x - mean, x - mean)) / sum(w)``. In general it equals
    ``np.cov(X, rowvar=False, aweights=weights, ddof=ddof)``.

    Parameters
    ----------
    X : array_like of shape (n, d)
        One observation per row. Further axes are flattened, and a 1-D array is one column.
    weights : array_like of shape (n,), optional
        Non-negative, on any scale. A row with weight 0 is ignored, and only such a row may hold
        NaN or infinity.
    ddof : int, default 0
        1 gives the unbiased estimate, which is the default of `numpy.cov`.
    n_threads : int, optional
        By default threadpoolctl's limit, ``OMP_NUM_THREADS`` or all usable cores.

    Returns
    -------
    ndarray of shape (d, d)
        Exactly symmetric. float32 if `X` is float32 or float16, and float64 otherwise.

    Examples
    --------
    >>> from robustcore.linalg import covariance
    >>> covariance([[0, 0], [2, 4], [99, 99]], weights=[1, 1, 0])
    array([[1., 2.],
           [2., 4.]])
    """
    table = as_table(X)
    shares = _relative_weights(weights, table.n)
    correction = _bias_correction(shares, integer(ddof, "ddof"))
    matrix = _robustcore.covariance(table.view(), shares, thread_count(n_threads))
    if ddof:
        matrix *= correction
    return matrix.astype(core_dtype(table.cells.dtype), copy=False)


def top_eigenpairs(
    X: ArrayLike,
    k: int = 1,
    weights: ArrayLike | None = None,
    *,
    tolerance: float | None = None,
    max_passes: int = 300,
    seed: int = 0,
    n_threads: int | None = None,
) -> Eigenpairs:
    """The `k` largest eigenpairs of ``covariance(X, weights)``, by block Lanczos.

    No large ``d x d`` matrix is formed, so `d` may be in the millions.

    Parameters
    ----------
    X : array_like of shape (n, d)
        One observation per row.
    k : int, default 1
        From 1 to ``d``.
    weights : array_like of shape (n,), optional
        As for `covariance`.
    tolerance : float, optional
        The residual to reach, relative to each eigenvalue, or to a thousandth of the largest if
        that is more. By default 1e-5 for float32 and float16, and 1e-9 otherwise.
    max_passes : int, default 300
        The most Lanczos steps. When they run out, the best estimates are returned with their
        residuals, and ``converged`` is False.
    seed : int, default 0
        For the starting vectors.
    n_threads : int, optional
        As for `covariance`.

    Returns
    -------
    Eigenpairs
        Its arrays have the dtype that `covariance` would give.

    Examples
    --------
    >>> from robustcore.linalg import top_eigenpairs
    >>> pairs = top_eigenpairs([[-3, -4], [0, 0], [0, 0], [3, 4]])
    >>> pairs.values.round(6), pairs.vectors.round(6)
    (array([12.5]), array([[0.6, 0.8]]))
    """
    table = as_table(X)
    dtype = core_dtype(table.cells.dtype)
    if tolerance is None:
        tolerance = _TOLERANCES[dtype.itemsize]
    values, vectors, residuals, converged = _robustcore.top_eigenpairs(
        table.view(),
        _relative_weights(weights, table.n),
        integer(k, "k", 1, table.d),
        number(tolerance, "tolerance", 0, 1, "[)"),
        integer(max_passes, "max_passes", 1, 2**31),
        integer(seed, "seed", 0, 2**64 - 1),
        thread_count(n_threads),
    )
    values, vectors, residuals = (a.astype(dtype, copy=False) for a in (values, vectors, residuals))
    return Eigenpairs(values, vectors, residuals, converged)


def _relative_weights(weights: ArrayLike | None, n: int) -> Floats:
    """A fresh array of weights whose largest is 1."""
    if weights is None:
        return np.ones(n)
    given = finite_array(weights, "weights", ndim=1)
    if len(given) != n:
        raise ValueError(f"weights has {len(given)} entries, but X has {n} rows")
    if given.min() < 0:
        raise ValueError(f"weights must not be negative, but entry {given.argmin()} is")
    if given.max() == 0:
        raise ValueError("weights are all zero")
    return given / given.max()


def _bias_correction(weights: Floats, ddof: int) -> float:
    if ddof == 0:
        return 1.0
    effective_rows = float(weights.sum() ** 2 / np.square(weights).sum())
    if ddof >= effective_rows:
        raise ValueError(f"ddof must be below the effective number of rows, {effective_rows:g}")
    return effective_rows / (effective_rows - ddof)
