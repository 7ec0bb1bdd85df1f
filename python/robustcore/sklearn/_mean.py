"""The robust mean as a transformer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from robustcore._mean import Method
from robustcore._stored import Stored
from robustcore.sklearn._options import RandomState, checked_rows, fit_core, seed_from, unmasked


class RobustMean(Stored, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centre the data on the mean of its clean rows.

    A row with NaN or infinity is left out of the fit with a warning, or with ``cells=True``
    only those cells are. `transform` passes them through.

    Parameters
    ----------
    eps, sigma, reference, cells, method
        As for `robustcore.robust_mean`.
    random_state : int, RandomState or None, default 0
        Seeds the sampling.
    n_jobs : int, optional
        Threads for the fit; -1 is all. By default, as for `robustcore.robust_mean`.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The robust mean.
    weights_ : ndarray of shape (n_samples,)
        Each training row's weight in it, from 0 to 1.
    support_ : ndarray of bool, of shape (n_samples,)
        True for the rows that kept at least half of their weight.
    result_ : robustcore.MeanFit
        What was removed and why, and the error bound. It refers to the training rows until its
        scores are read or it is pickled.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(5.0, 1.0, size=(1000, 3))
    >>> X[:100] += 30
    >>> centre = RobustMean().fit(X)
    >>> centre.location_.round(), int(centre.support_.sum())
    (array([5., 5., 5.]), 900)
    """

    def __init__(
        self,
        *,
        eps: float | None = None,
        sigma: float | None = None,
        reference: ArrayLike | None = None,
        cells: bool = False,
        method: Method = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.sigma = sigma
        self.reference = reference
        self.cells = cells
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the mean of the clean rows of `X`; `y` is ignored."""
        rows = checked_rows(self, X, reset=True)
        fit = fit_core(self, rows, seed_from(self.random_state), sample_weight)
        self.result_ = fit
        self.location_, self.weights_ = fit.mean.copy(), fit.weights.copy()
        self.support_ = ~fit.outliers
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Subtract `location_` from each row."""
        check_is_fitted(self, "location_")
        rows = checked_rows(self, X, reset=False)
        return (rows - self.location_).astype(rows.dtype, copy=False)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Add `location_` to each row."""
        check_is_fitted(self, "location_")
        # `transform` drops the feature names by default, so they are not asked for here.
        rows = check_array(unmasked(X), dtype=[np.float64, np.float32], ensure_all_finite=False)
        if rows.shape[1] != len(self.location_):
            raise ValueError(f"X has {rows.shape[1]} features; the fit had {len(self.location_)}")
        return (rows + self.location_).astype(rows.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
