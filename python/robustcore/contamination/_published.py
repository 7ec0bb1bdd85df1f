"""Attacks from the literature."""

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import number
from robustcore.contamination._scene import Corruption, Scene


def little_is_enough(
    X: ArrayLike, eps: float, *, distance: float = 1.0, seed: int = 0
) -> Corruption:
    """Copies of one point that is a little off in every column (Baruch et al. 2019).

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    distance : float
        The offset in each column, in that column's standard deviations.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = little_is_enough(X, 0.1)
    >>> np.allclose(corrupted[outliers], X.mean(axis=0) + X.std(axis=0))
    True
    """
    distance = number(distance, "distance")
    scene = Scene(X, eps, seed)
    return scene.place(distance * scene.column_spreads)


def sign_flip(X: ArrayLike, eps: float, *, scale: float = 1.0, seed: int = 0) -> Corruption:
    """Rows that are negated, like gradients that point uphill.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    scale : float
        Each row becomes ``-scale`` times itself.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> corrupted, outliers = sign_flip(np.ones((4, 2)), 0.25, scale=3)
    >>> corrupted[outliers]
    array([[-3., -3.]])
    """
    scale = number(scale, "scale", 0)
    scene = Scene(X, eps, seed)
    return scene.write(-scale * scene.rows[scene.victims].astype(np.float64))


def inner_product(X: ArrayLike, eps: float, *, scale: float = 1.0, seed: int = 0) -> Corruption:
    """Copies of the negated mean: inner-product manipulation (Xie et al. 2019).

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    scale : float
        Each row becomes ``-scale`` times the mean of `X`. Above ``(1 - eps) / eps``, the plain
        mean points backwards.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> corrupted, outliers = inner_product(np.ones((4, 2)), 0.25, scale=7)
    >>> corrupted.mean(axis=0)
    array([-1., -1.])
    """
    scale = number(scale, "scale", 0)
    scene = Scene(X, eps, seed)
    return scene.write(-scale * scene.centre)


def cube_and_point(X: ArrayLike, eps: float, *, seed: int = 0) -> Corruption:
    """The noise of Diakonikolas et al. 2017, moved and scaled to fit `X`.

    For clean rows from N(1, I), half of it is uniform on {0, 1}^d and half at (12, -2, 0, ...).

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
    >>> X = np.random.default_rng(0).normal(1.0, 1.0, size=(10_000, 4))
    >>> corrupted, outliers = cube_and_point(X, 0.1)
    >>> corrupted[corrupted[:, 0].argmax()].round().astype(int)
    array([12, -2,  0,  0])
    """
    scene = Scene(X, eps, seed)
    points = np.zeros((scene.m, scene.d))
    half = scene.m // 2
    points[:half] = scene.rng.integers(0, 2, (half, scene.d))
    points[half:, :2] = (12, -2)[: scene.d]
    return scene.place((points - 1) * scene.typical_spread)
