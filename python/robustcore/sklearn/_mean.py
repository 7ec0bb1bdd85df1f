"""The robust mean as a transformer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from robustcore._input.arrays import real_array
from robustcore._mean import Method
from robustcore._running.mean import RunningMean
from robustcore._stored import Stored
from robustcore.sklearn._options import (
    RandomState,
    checked_rows,
    fit_core,
    reference_from,
    seed_from,
    unmasked,
)


def _can_run(estimator: "RobustMean") -> bool:
    if estimator.eps is not None or estimator.sigma is not None or estimator.cells:
        raise AttributeError("partial_fit does not work with eps, sigma or cells=True")
    return True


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
    running_ : robustcore.RunningMean
        What `partial_fit` goes on from. After that call there is no `result_`, and `weights_` and
        `support_` are those of the latest batch.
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
        self.__dict__.pop("running_", None)
        if hasattr(self, "partial_fit") and fit.cells is None:
            given = 1 if fit.sample_weight is None else fit.sample_weight
            self.running_ = RunningMean(reference=self._trusted())
            self.running_._start_from(rows, fit.weights * given)
        return self

    @available_if(_can_run)
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add a batch of any size, which is judged against the earlier rows; `y` is ignored."""
        first = not hasattr(self, "location_")
        if not (first or hasattr(self, "running_")):
            raise ValueError(
                "partial_fit cannot go on from this fit, which left out single cells, had other "
                "parameters or was stored by an earlier release; start from a clone"
            )
        rows = checked_rows(self, X, reset=first)
        if first:
            self.running_ = RunningMean(reference=self._trusted())
        self.support_ = ~self.running_.update(rows)
        self.location_, self.weights_ = self.running_.mean, self.support_.astype(np.float64)
        self.__dict__.pop("result_", None)
        return self

    def _trusted(self) -> np.ndarray | None:
        """As an array, since the batches are arrays."""
        return None if self.reference is None else real_array(reference_from(self), "reference")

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
