"""The sphere and slab defences of Steinhardt, Koh and Liang (2017)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, number
from robustcore._common.distance import lengths
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import class_indices, labels
from robustcore._stored import Stored


@dataclass(frozen=True, eq=False, kw_only=True)
class SphereSlab(Stored):
    """Two filters for a training set of two classes, from `fit_sphere_slab`.

    The sphere keeps a row that is near its class's centroid. The slab keeps a row that is near
    that centroid along the line between the two centroids.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The sorted labels.
    centroids : ndarray of shape (2, d)
        The mean of each class.
    axis : ndarray of shape (d,)
        The unit vector from the first centroid to the second.
    radii, half_widths : ndarray of shape (2,)
        The size of each class's sphere and slab, in the units of the rows.
    """

    classes: np.ndarray
    centroids: Floats = field(repr=False)
    axis: Floats = field(repr=False)
    radii: Floats
    half_widths: Floats

    def in_sphere(self, X: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
        """True for each row that the sphere defence keeps."""
        offsets, member = self._offsets(X, y)
        return lengths(offsets) <= self.radii[member]

    def in_slab(self, X: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
        """True for each row that the slab defence keeps."""
        offsets, member = self._offsets(X, y)
        return _along(offsets, self.axis) <= self.half_widths[member]

    def keeps(self, X: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
        """True for each row that both defences keep."""
        return self.in_sphere(X, y) & self.in_slab(X, y)

    def _offsets(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[np.intp]]:
        rows = finite_array(X, "X", 2)
        if rows.shape[1] != len(self.axis):
            raise ValueError(f"X has {rows.shape[1]} columns; the defence has {len(self.axis)}")
        member = class_indices(labels(y, len(rows)), self.classes)
        return rows - self.centroids[member], member


def fit_sphere_slab(X: ArrayLike, y: ArrayLike, *, keep: float = 0.95) -> SphereSlab:
    """Fit the sphere and slab defences to a training set of two classes.

    Fitted to clean data, they are the paper's oracle defences. A real defender has only the
    poisoned data, whose centroids the attacker can move.

    Parameters
    ----------
    X : array_like of shape (n, d)
        The rows.
    y : array_like of shape (n,)
        Their labels, of exactly two classes.
    keep : float
        Each sphere and each slab is the smallest that holds this share of its class.

    Returns
    -------
    SphereSlab

    Examples
    --------
    >>> X, y = [[-3, 1], [-1, -1], [1, 1], [3, -1]], [0, 0, 1, 1]
    >>> defence = fit_sphere_slab(X, y)
    >>> defence.in_sphere([[2, 1.3], [0.7, 0], [2, 9]], [1, 1, 1])
    array([ True,  True, False])
    >>> defence.in_slab([[2, 1.3], [0.7, 0], [2, 9]], [1, 1, 1])
    array([ True, False,  True])
    """
    rows = finite_array(X, "X", 2)
    keep = number(keep, "keep", 0, 1, "(]")
    classes, member = np.unique(labels(y, len(rows)), return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"y must hold exactly 2 classes, not {len(classes)}")
    centroids = np.array([rows[member == k].mean(axis=0) for k in (0, 1)])
    gap = centroids[1] - centroids[0]
    if not gap.any():
        raise ValueError("the two classes of X have the same mean, so the slab has no direction")
    axis, offsets = gap / lengths(gap), rows - centroids[member]
    radii, half_widths = (
        np.array([np.quantile(size[member == k], keep, method="inverted_cdf") for k in (0, 1)])
        for size in (lengths(offsets), _along(offsets, axis))
    )
    return SphereSlab(
        classes=classes, centroids=centroids, axis=axis, radii=radii, half_widths=half_widths
    )


def _along(offsets: Floats, axis: Floats) -> Floats:
    # Unlike a matrix product, this rounds a row the same way in any batch.
    return np.abs((offsets * axis).sum(axis=1))
