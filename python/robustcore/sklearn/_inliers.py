"""Any estimator, fitted on the rows that are kept."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from robustcore._common.checks import number
from robustcore._common.threads import thread_count
from robustcore._stored import Stored
from robustcore.sklearn._judge import Judge, numeric_part, weighted_rows
from robustcore.sklearn._options import RandomState, seed_from, threads_from, wrapped_has


def _delegated(method: str) -> Callable:
    def call(self: "FitOnInliers", X: ArrayLike, **params: Any) -> Any:
        return getattr(self._fitted(), method)(X, **params)

    call.__name__, call.__doc__ = method, f"`{method}` of `estimator_`, for every row of `X`."
    return available_if(wrapped_has(method))(call)


class FitOnInliers(Stored, MetaEstimatorMixin, BaseEstimator):
    """Fit an estimator on the rows that `robustcore.fit_covariance` keeps, and predict for all.

    A regressor's target is judged together with the features, and bad leverage points go too. Each
    class of a classifier is judged apart. The estimator gets the kept rows as they came, so it may
    be a pipeline that encodes text columns or fills missing cells.

    Parameters
    ----------
    estimator : estimator
        It is cloned.
    support_fraction : float in [0.5, 1], optional
        Fit on the tight core of the rows, as for `robustcore.fit_covariance`.
    random_state : int, RandomState or None, default 0
        Seeds the sampling.
    n_jobs : int, optional
        Threads for judging the rows; -1 is all.

    Attributes
    ----------
    estimator_ : estimator
        Fitted on the kept rows.
    support_ : ndarray of bool, of shape (n_samples,)
        True for those rows.
    coef_, intercept_, classes_, feature_importances_
        Those of `estimator_`.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = X @ [1, 2] + rng.normal(size=500) / 10
    >>> X[:50] += 10
    >>> model = FitOnInliers(LinearRegression()).fit(X, y)
    >>> model.coef_.round(1), bool(model.support_[:50].any())
    (array([1., 2.]), False)
    """

    def __init__(
        self,
        estimator: Any,
        *,
        support_fraction: float | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.support_fraction = support_fraction
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit `estimator` on the kept rows.

        `sample_weight` and `params` go to its `fit`, and those with an entry for each row lose the
        same rows. A row of no weight is not judged, and is left out.
        """
        tags, share = get_tags(self.estimator), self.support_fraction
        if tags.input_tags.pairwise:
            raise ValueError("estimator takes a precomputed matrix, whose rows cannot be dropped")
        judge = Judge(
            None if share is None else number(share, "support_fraction", 0.5, 1),
            seed_from(self.random_state),
            thread_count(threads_from(self.n_jobs)),
        )
        rows = numeric_part(X)
        validate_data(self, X, y, skip_check_array=True)
        check_consistent_length(rows, y)
        present = weighted_rows(sample_weight, rows.shape[0])
        if is_classifier(self.estimator):
            support = judge.by_class(rows, y, present)
        elif tags.estimator_type == "regressor":
            support = judge.with_target(rows, y, present)
        else:
            support = judge.inliers(rows, present)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        params = {name: _kept(value, support) for name, value in params.items()}
        self.estimator_ = clone(self.estimator).fit(_kept(X, support), _kept(y, support), **params)
        self.support_ = support
        return self

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @available_if(wrapped_has("transform"))
    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, **params: Any) -> Any:
        """Fit on the kept rows, and transform all rows."""
        return self.fit(X, y, **params).estimator_.transform(X)

    @available_if(wrapped_has("score"))
    def score(self, X: ArrayLike, y: ArrayLike | None = None, **params: Any) -> float:
        """The score of `estimator_` on every row of `X`, faulty ones too."""
        return self._fitted().score(X, y, **params)

    @available_if(wrapped_has("get_feature_names_out"))
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        return self._fitted().get_feature_names_out(input_features)

    @available_if(wrapped_has("set_output"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` gives."""
        for estimator in (self.estimator, getattr(self, "estimator_", self.estimator)):
            estimator.set_output(transform=transform)
        return self

    @property
    def coef_(self) -> np.ndarray:
        return self.estimator_.coef_

    @property
    def intercept_(self) -> np.ndarray | float:
        return self.estimator_.intercept_

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.estimator_.feature_importances_

    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.array_api_support = False
        return tags


def _kept(value: Any, support: np.ndarray) -> Any:
    """The kept entries of anything that has one for each row."""
    if value is None or isinstance(value, str | bytes | dict):
        return value
    if not hasattr(value, "shape") and hasattr(value, "__array__"):
        value = np.asarray(value)
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list | tuple) else ())
    if shape[:1] != support.shape:
        return value
    return _safe_indexing(indexable(value)[0], np.flatnonzero(support))
