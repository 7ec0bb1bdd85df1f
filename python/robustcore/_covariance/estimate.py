"""The covariance of the clean rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, flag, integer, number
from robustcore._common.threads import thread_count
from robustcore._covariance.model import Model
from robustcore._input.evidence import trusted_rows
from robustcore._input.table import Table, as_table
from robustcore._scores.scoring import matched_columns
from robustcore._stored import Frozen


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceFit(Frozen):
    """What `fit_covariance` returns.

    Attributes
    ----------
    location : ndarray of shape (d,)
        The mean of the rows in `support`.
    support : ndarray of bool, of shape (n,)
        The rows that were kept.
    distances : ndarray of shape (n,)
        Each row's squared Mahalanobis distance; infinite for a row with NaN or infinity.
    components : ndarray of shape (k, d)
        The principal directions of the kept rows, the widest first.
    explained_variance : ndarray of shape (k,)
        The variance along each, before any shrinkage.
    shrinkage : float
        The share by which the correlations were shrunk toward zero, for want of rows.
    """

    location: Floats
    support: NDArray[np.bool_]
    distances: Floats
    components: Floats
    explained_variance: Floats
    shrinkage: float
    _model: Model
    _labels: tuple | None

    @property
    def explained_variance_ratio(self) -> Floats:
        """Each of `explained_variance` as a share of the kept rows' whole variance."""
        others = 0 if self.shrinkage else len(self.location) - len(self.components)
        total = self.explained_variance.sum() + others * self._model.rest
        return self.explained_variance / (total or 1)

    @cached_property
    def covariance(self) -> Floats:
        """The d x d matrix, which is positive definite. It is formed on first use."""
        return self._model.matrix(1)

    @cached_property
    def precision(self) -> Floats:
        """The inverse of `covariance`."""
        return self._model.matrix(-1)

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """The squared distance of each row of `X` from `location`."""
        rows = _matrix(X if self._labels is None else matched_columns(X, self._labels, 0))[1]
        if rows.shape[1] != len(self.location):
            raise ValueError(f"X has {rows.shape[1]} columns, but the fit had {len(self.location)}")
        return self._model.squared_distances(rows, self.location)

    def __repr__(self) -> str:
        variances = np.array2string(self.explained_variance, precision=4, threshold=6)
        return (
            f"CovarianceFit: {self.support.sum()} of {len(self.support)} rows kept\n"
            f"  explained variance: {variances}"
        )


def fit_covariance(
    X: ArrayLike,
    *,
    n_components: int | None = None,
    support_fraction: float | None = None,
    assume_centered: bool = False,
    reference: ArrayLike | None = None,
    seed: int = 0,
    n_threads: int | None = None,
) -> CovarianceFit:
    """The covariance and the principal components of the clean rows of `X`.

    It removes what `fit_mean` removes, and also groups that leave the mean alone, such as two
    opposite ones or a wider shell. Tails, flags and the table's own clusters stay.

    Parameters
    ----------
    X : array_like of shape (n, d)
        A row with NaN or infinity is left out, with a warning.
    n_components : int, optional
        Find only this many directions, and give all others one variance, as probabilistic PCA
        does. No large d x d matrix is then formed unless you read one.
    support_fraction : float in [0.5, 1], optional
        Fit the tight core of the rows, as the minimum covariance determinant does: tails are
        trimmed too, but at least this share of the finite rows is kept.
    assume_centered : bool
        Take the kept rows' moments about zero, and not about their mean.
    reference : array_like, optional
        Five or more rows that you trust. A group or a long tail that they share is kept.
    seed, n_threads
        As for `robust_mean`. NumPy's matrix products follow threadpoolctl.

    Returns
    -------
    CovarianceFit

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 2)) * [2, 1]
    >>> X[:100, 1] += 9
    >>> X[100:200, 1] -= 9
    >>> X.var(axis=0).round(), fit_covariance(X).covariance.diagonal().round()
    (array([4., 9.]), array([4., 1.]))
    """
    table, rows = _matrix(X)
    if n_components is not None:
        n_components = integer(n_components, "n_components", 1, min(rows.shape))
    share = support_fraction
    share = None if share is None else number(share, "support_fraction", 0.5, 1)
    assume_centered, threads = flag(assume_centered, "assume_centered"), thread_count(n_threads)
    vouched = None if reference is None else trusted_rows(reference, table, 0, holes=False)
    from robustcore._covariance.moments import Moments
    from robustcore._covariance.support import find_support

    support, factor = find_support(rows, vouched, share, seed, threads)
    moments = Moments(rows, support, assume_centered, factor)
    model, components, variances, shrinkage = moments.estimate(n_components, seed, threads)
    location = moments.location
    distances = model.squared_distances(rows, location)
    labels = None if table.labels is None else tuple(table.labels)
    return CovarianceFit(
        location, support, distances, components, variances, shrinkage, model, labels
    )


def _matrix(X: Any) -> tuple[Table, np.ndarray]:
    table = as_table(X)
    if table.cells.ndim != 2:
        raise ValueError(f"X must be 2-D, with one row a sample, but has shape {table.cells.shape}")
    return table, table.view()
