"""Outlier detection with the robust mean's filter."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from robustcore._common.checks import Floats, choice, number
from robustcore._mean import Method
from robustcore._stored import Stored
from robustcore.sklearn._limit import Limit, neighbours_of_quantile
from robustcore.sklearn._options import RandomState, checked_rows, fit_core, seed_from

# Equal rows may score this far apart, depending on their place in a batch.
_ROUNDING = 1e-9


class SpectralOutlierDetector(Stored, OutlierMixin, BaseEstimator):
    """Detect outliers that act together, even if each looks ordinary alone.

    `robustcore.fit_mean` removes the foreign groups. A row, old or new, is then an outlier if it
    lies with one of those groups, or if `MeanFit.score` finds it unlike the kept rows. So
    `fit_predict(X)` is `fit(X).predict(X)`. A row with NaN or infinity is an outlier.

    Parameters
    ----------
    contamination : "auto" or float in (0, 0.5], default "auto"
        The share of the training rows to call outliers. By default the data decides. Equal rows
        are judged alike, so the share flagged can differ.
    false_alarm_rate : float in [0, 0.5), default 0.01
        The share of new clean rows that should be flagged for their score. It cannot be much
        below one over the number of training rows.
    eps, sigma, reference, method
        As for `robustcore.robust_mean`.
    cells : bool, default False
        Fit as `robustcore.robust_mean` does with it. A missing cell then makes no row an
        outlier, but a wild one still does.
    random_state : int, RandomState or None, default 0
        Seeds the sampling.
    n_jobs : int, optional
        Threads for the core; -1 is all. By default, as for `robustcore.robust_mean`.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The robust mean.
    offset_ : float
        `decision_function` is `score_samples` less this. It is -1 if `contamination` is "auto".
    result_ : robustcore.MeanFit
        The groups that were removed, and why.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 100))
    >>> X[:200] += 0.8
    >>> detector = SpectralOutlierDetector().fit(X)
    >>> new = np.random.default_rng(1).normal(size=100)
    >>> detector.predict([new, new + 0.8, new - 5])
    array([ 1, -1, -1])
    """

    def __init__(
        self,
        *,
        contamination: float | Literal["auto"] = "auto",
        false_alarm_rate: float = 0.01,
        eps: float | None = None,
        sigma: float | None = None,
        reference: ArrayLike | None = None,
        cells: bool = False,
        method: Method = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.contamination = contamination
        self.false_alarm_rate = false_alarm_rate
        self.eps = eps
        self.sigma = sigma
        self.reference = reference
        self.cells = cells
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the foreign groups in `X` and the shape of the other rows; `y` is ignored."""
        share = None
        if isinstance(self.contamination, str):
            choice(self.contamination, "contamination", ("auto",))
        else:
            share = number(self.contamination, "contamination", 0, 0.5, "(]")
        rate = number(self.false_alarm_rate, "false_alarm_rate", 0, 0.5, "[)")
        rows, seed = checked_rows(self, X, reset=True), seed_from(self.random_state)
        self.result_ = fit_core(self, rows, seed, sample_weight)
        self.location_ = self.result_.mean.copy()
        self._boundary = Limit(rows, self.result_, rate, seed)
        self.offset_ = -1.0
        if share is not None:
            self.offset_ = _offset(-self._boundary.score(rows), self.result_.sample_weight, share)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Lower is more abnormal: about 0 for a typical row, and below -1 beyond the boundary."""
        check_is_fitted(self, "offset_")
        return -self._boundary.score(checked_rows(self, X, reset=False))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Negative for outliers, and zero or more for inliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """-1 for each outlier, and 1 for each inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not self.cells
        return tags


def _offset(scores: Floats, weights: Floats | None, share: float) -> float:
    """The score below which `share` of `scores` lie. A tie there is settled by the boundary."""
    weights = np.ones(len(scores)) if weights is None else weights
    scores, weights = scores[weights > 0], weights[weights > 0]
    last, first = neighbours_of_quantile(scores, weights, share)
    if first < -1 and first - last <= _ROUNDING * -first:
        # Otherwise many equal outliers, or many rows with NaN, would all pass.
        first = float(scores[scores > first * (1 - _ROUNDING)].min(initial=-1))
    return first - _ROUNDING * abs(first)
