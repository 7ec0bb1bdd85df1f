"""Corruption that needs no adversary: broken sensors, repeated records, mixed-up files."""

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import integer, number
from robustcore._input.arrays import finite_array
from robustcore.contamination._scene import Corruption, Scene


def gross_errors(X: ArrayLike, eps: float, *, far: float = 1e6, seed: int = 0) -> Corruption:
    """Rows that lie from 3 to a million times too far out, all on one side.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    far : float
        The largest factor, in place of a million.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = gross_errors(X, 0.1)
    >>> int(outliers.sum()), bool(corrupted.mean() > 1000)
    (100, True)
    """
    far, scene = number(far, "far", 4), Scene(X, eps, seed)
    factors = 10 ** scene.rng.uniform(0.5, np.log10(far), (scene.m, 1))
    return scene.place((scene.noise + 3 * scene.typical_spread) * factors)


def wide_noise(X: ArrayLike, eps: float, *, width: float = 10.0, seed: int = 0) -> Corruption:
    """Gaussian noise about the true centre. It adds no bias, only variance.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    width : float
        The noise's standard deviation in each column, over that column's own.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = wide_noise(X, 0.1)
    >>> round(corrupted[outliers].std())
    10
    """
    width = number(width, "width", 0)
    scene = Scene(X, eps, seed)
    return scene.place(width * scene.column_spreads * scene.rng.standard_normal((scene.m, scene.d)))


def few_columns(
    X: ArrayLike, eps: float, *, columns: int = 3, distance: float = 8.0, seed: int = 0
) -> Corruption:
    """Rows that are wrong in the same few columns and right in all others.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    columns : int
        How many columns, chosen at random. If `X` has fewer, all of them.
    distance : float
        What is added to each, in that column's standard deviations (sigma if it is constant).

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = few_columns(X, 0.1, columns=2)
    >>> int((corrupted != X).any(axis=0).sum())
    2
    """
    columns, distance = integer(columns, "columns", 1), number(distance, "distance")
    scene = Scene(X, eps, seed)
    chosen = scene.rng.permutation(scene.d)[:columns]
    spreads = scene.column_spreads[chosen]
    varies = np.ptp(scene.rows[:, chosen], axis=0) > 0
    rows = scene.rows[scene.victims].astype(np.float64)
    rows[:, chosen] += distance * (
        spreads if varies.all() else np.where(varies, spreads, scene.sigma)
    )
    return scene.write(rows)


def duplicates(X: ArrayLike, eps: float, *, seed: int = 0) -> Corruption:
    """Copies of one clean row, which stays in the table. No copy is unusual by itself.

    Parameters
    ----------
    X, eps, seed
        As for `group`.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = duplicates(X, 0.1)
    >>> len(np.unique(corrupted, axis=0))
    900
    """
    scene = Scene(X, eps, seed)
    return scene.write(scene.rows[scene.rng.choice(np.delete(np.arange(scene.n), scene.victims))])


def foreign(X: ArrayLike, eps: float, *, rows: ArrayLike, seed: int = 0) -> Corruption:
    """Rows of another table, such as another class of the same data set.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    rows : array_like
        Rows of the same shape as those of `X`. They repeat only if there are too few.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> corrupted, outliers = foreign(np.zeros((10, 2)), 0.2, rows=[[7, 8]])
    >>> corrupted[outliers]
    array([[7., 8.],
           [7., 8.]])
    """
    scene = Scene(X, eps, seed)
    others = finite_array(rows, "rows")
    if others.ndim == 0 or others[0].size != scene.d:
        raise ValueError(f"rows must have {scene.d} columns, as X has, not shape {others.shape}")
    return scene.write(scene.in_turn(scene.rng.permutation(others.reshape(-1, scene.d))))
