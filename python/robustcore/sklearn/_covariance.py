"""The robust covariance, in the place of `MinCovDet`."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from robustcore._common.checks import Floats
from robustcore._common.threads import thread_count
from robustcore._covariance.cloud import nearest
from robustcore._covariance.estimate import CovarianceFit, fit_covariance
from robustcore._covariance.moments import Moments
from robustcore._scores.company import FEWEST_ROWS
from robustcore._stored import Stored
from robustcore.sklearn._options import (
    RandomState,
    checked_rows,
    reference_from,
    seed_from,
    threads_from,
    unmasked,
)


class RobustCovariance(
    Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, EmpiricalCovariance
):
    """`robustcore.fit_covariance` as an estimator: a stand-in for `MinCovDet`, and robust PCA.

    Parameters
    ----------
    n_components : int, optional
        Find only this many directions, and give all others one variance. No large matrix is then
        formed unless you read `covariance_` or `precision_`.
    store_precision : bool, default True
        If False, `precision_` is None; `get_precision` works either way.
    assume_centered : bool, default False
        Take the kept rows' moments about zero.
    support_fraction : float in [0.5, 1], optional
        Fit the tight core, as `MinCovDet` does, of at least this share of the rows. By default
        only foreign rows go, and a clean table gets its own covariance.
    reference : array_like, optional
        Five or more rows that you trust. A group or a long tail that they share is kept.
    random_state : int, RandomState or None, default 0
        Seeds the sampling.
    n_jobs : int, optional
        Threads for the core; -1 is all. By default, as for `robustcore.robust_mean`.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
    covariance_, precision_ : ndarray of shape (n_features, n_features)
    support_ : ndarray of bool, of shape (n_samples,)
        The rows that they were computed from.
    raw_support_ : ndarray of bool, of shape (n_samples,)
        The rows nearest to `location_`: `support_fraction` of them, or by default about half.
    raw_location_, raw_covariance_ : ndarray
        Their mean and covariance, with no correction for the cut.
    dist_ : ndarray of shape (n_samples,)
        The training rows' squared Mahalanobis distances.
    components_ : ndarray of shape (n_components, n_features)
        The principal directions, the widest first.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    result_ : robustcore.CovarianceFit
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 2, 1]
    >>> X[:200] *= 10
    >>> model = RobustCovariance(n_components=1).fit(X)
    >>> abs(model.components_).round(), model.explained_variance_.round()
    (array([[0., 1., 0.]]), array([4.]))
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        store_precision: bool = True,
        assume_centered: bool = False,
        support_fraction: float | None = None,
        reference: ArrayLike | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.store_precision = store_precision
        self.assume_centered = assume_centered
        self.support_fraction = support_fraction
        self.reference = reference
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the location and covariance of the clean rows of `X`; `y` is ignored."""
        rows, seed = checked_rows(self, X, reset=True), seed_from(self.random_state)
        threads = thread_count(threads_from(self.n_jobs))
        fit = fit_covariance(
            rows,
            n_components=self.n_components,
            support_fraction=self.support_fraction,
            assume_centered=self.assume_centered,
            reference=reference_from(self),
            seed=seed,
            n_threads=threads,
        )
        self.result_, self._n_features_out = fit, len(fit.components)
        self.location_, self.support_ = fit.location.copy(), fit.support.copy()
        self.dist_, self.components_ = fit.distances.copy(), fit.components.copy()
        self.explained_variance_ = fit.explained_variance.copy()

        (n, d), kept = rows.shape, int(fit.support.sum())
        count = (n + d + 1) // 2 if self.support_fraction is None else self.support_fraction * n
        # The difference of two stored means must not give a few rows away.
        count = math.ceil(count) if math.ceil(count) <= kept - FEWEST_ROWS else kept
        self.raw_support_ = nearest(np.where(fit.support, fit.distances, np.nan), count)
        self.raw_location_, self._raw_model = fit.location.copy(), fit._model
        if count < kept:
            raw = Moments(rows, self.raw_support_, self.assume_centered)
            self.raw_location_ = raw.location
            self._raw_model = raw.estimate(self.n_components, seed, threads)[0]
        return self

    @property
    def raw_covariance_(self) -> Floats:
        check_is_fitted(self, "raw_support_")
        return self._raw_model.matrix(1)

    @property
    def explained_variance_ratio_(self) -> Floats:
        return self._fitted().explained_variance_ratio

    @property
    def covariance_(self) -> Floats:
        return self._fitted().covariance

    @property
    def precision_(self) -> Floats | None:
        fit = self._fitted()
        return fit.precision if self.store_precision else None

    def get_precision(self) -> Floats:
        """The inverse of `covariance_`."""
        return self._fitted().precision

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Each row's squared Mahalanobis distance; infinite if it holds NaN or infinity."""
        return self._fitted().mahalanobis(checked_rows(self, X, reset=False))

    def score(self, X_test: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood of the rows, under the Gaussian that was fitted."""
        distance, d = self.mahalanobis(X_test).mean(), self.n_features_in_
        return float(distance + self.result_._model.log_determinant() + d * np.log(2 * np.pi)) / -2

    def transform(self, X: ArrayLike) -> Floats:
        """Each row's coordinates along `components_`, from `location_`."""
        check_is_fitted(self, "result_")
        return (checked_rows(self, X, reset=False) - self.location_) @ self.components_.T

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The rows that have these coordinates along `components_`, and none across them."""
        count = len(self._fitted().components)
        along = check_array(unmasked(X), ensure_all_finite=False)
        if along.shape[1] != count:
            raise ValueError(f"X has {along.shape[1]} columns, but the fit has {count} components")
        return along @ self.components_ + self.location_

    def _fitted(self) -> CovarianceFit:
        check_is_fitted(self, "result_")
        return self.result_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
