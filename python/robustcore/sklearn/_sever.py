"""SEVER (Diakonikolas, Kamath, Kane, Li, Steinhardt and Stewart 2019)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.svm import SVC
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from robustcore._common.checks import Floats, integer, number
from robustcore._common.scale import robust_centre
from robustcore._stored import Stored
from robustcore.linalg import top_eigenpairs
from robustcore.sklearn._gradients import slopes_for
from robustcore.sklearn._options import threads_from, wrapped_has

# Clean rows go with the bad ones, so this many times `eps` is removed in all.
_BUDGET = 1.5
_FLOATS = [np.float64, np.float32]


class Sever(Stored, MetaEstimatorMixin, BaseEstimator):
    """Fit a linear model, drop the rows whose gradients stand out together, and fit again.

    Each round scores the rows by their centred loss gradients, along the direction in which those
    vary most. A classifier's rows are scored class by class, and no class loses half of its rows.

    Parameters
    ----------
    estimator : estimator
        `Ridge`, `LinearRegression`, `RidgeClassifier`, `LogisticRegression`, `LinearSVC`, or for
        two classes ``SVC(kernel="linear")``. It is cloned.
    eps : float in [0, 0.5), default 0.05
        An upper bound on the poisoned share of the rows. About 1.5 times that share is dropped,
        and less than half, whether or not the data is poisoned.
    n_rounds : int, default 4
        The rounds over which the dropping is spread. Each costs one fit.
    n_jobs : int, optional
        Threads for the eigenvectors; -1 is all.

    Attributes
    ----------
    estimator_ : estimator
        Fitted to the rows that remain.
    support_ : ndarray of bool, of shape (n_samples,)
        True for those rows.
    coef_, intercept_, classes_
        Those of `estimator_`.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = X @ [1, 2]
    >>> X[:25], y[:25] = 3, -20
    >>> Ridge().fit(X, y).coef_.round(), Sever(Ridge()).fit(X, y).coef_.round()
    (array([-1., -0.]), array([1., 2.]))
    """

    def __init__(
        self, estimator: Any, *, eps: float = 0.05, n_rounds: int = 4, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.eps = eps
        self.n_rounds = n_rounds
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `estimator` to the rows that survive the rounds."""
        slopes_of, threads = slopes_for(self.estimator), threads_from(self.n_jobs)
        eps, rounds = number(self.eps, "eps", 0, 0.5, "[)"), integer(self.n_rounds, "n_rounds", 1)
        classifies = is_classifier(self.estimator)
        rows, targets = validate_data(
            self, X, y, dtype=_FLOATS, multi_output=not classifies, y_numeric=not classifies
        )
        member = np.zeros(len(rows), dtype=np.intp)
        if classifies:
            check_classification_targets(targets)
            member = np.unique(targets, return_inverse=True)[1]
            if isinstance(self.estimator, SVC) and member.max() > 1:
                raise ValueError("Sever takes SVC for two classes only; use LinearSVC for more")

        spare = (np.bincount(member) - 1) // 2
        budget = min(round(_BUDGET * eps * len(rows)), spare.sum())
        kept = np.arange(len(rows))
        # Indexing copies, which matters to an estimator with copy_X=False.
        model = clone(self.estimator).fit(rows[kept], targets[kept])
        for quota in np.diff(np.linspace(0, budget, min(rounds, budget) + 1).round().astype(int)):
            slopes = slopes_of(model, rows[kept], targets[kept])
            inputs = _with_intercept(rows[kept]) if _has_intercept(model) else rows[kept]
            dropped = _highest(_scores(inputs, slopes, member[kept], threads), member[kept], spare)
            spare -= np.bincount(member[kept[dropped[:quota]]], minlength=len(spare))
            kept = np.delete(kept, dropped[:quota])
            model = clone(self.estimator).fit(rows[kept], targets[kept])
        self.estimator_, self.support_ = model, np.isin(np.arange(len(rows)), kept)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predictions of `estimator_`."""
        return self._call("predict", X)

    @available_if(wrapped_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The decision function of `estimator_`."""
        return self._call("decision_function", X)

    @available_if(wrapped_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The class probabilities of `estimator_`."""
        return self._call("predict_proba", X)

    @available_if(wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of the class probabilities of `estimator_`."""
        return self._call("predict_log_proba", X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score of `estimator_`: accuracy, or the coefficient of determination."""
        return self._call("score", X, y=y, sample_weight=sample_weight)

    @property
    def coef_(self) -> np.ndarray:
        return self.estimator_.coef_

    @property
    def intercept_(self) -> np.ndarray | float:
        return self.estimator_.intercept_

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def _call(self, method: str, X: ArrayLike, **more: object) -> Any:
        check_is_fitted(self, "estimator_")
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        return getattr(self.estimator_, method)(rows, **more)

    def __sklearn_tags__(self) -> Tags:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = wrapped.estimator_type
        tags.classifier_tags, tags.regressor_tags = wrapped.classifier_tags, wrapped.regressor_tags
        tags.target_tags.required = True
        tags.target_tags.multi_output = wrapped.regressor_tags is not None
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


def _has_intercept(model: Any) -> bool:
    return getattr(model, "fit_intercept", True)


def _with_intercept(rows: np.ndarray) -> Floats:
    """Centred rows and a constant in their units, so that origin and unit do not matter."""
    centred = rows - robust_centre(rows)
    unit = np.median(np.hypot.reduce(np.abs(centred), axis=1)) / np.sqrt(rows.shape[1])
    return np.column_stack([centred, np.full(len(rows), unit or 1.0)])


def _scores(
    inputs: Floats, slopes: Floats, member: NDArray[np.intp], n_threads: int | None
) -> Floats:
    """The size of each centred gradient along the top eigenvector of its class's gradients."""
    scores = np.zeros(len(inputs))
    # In float64 and at most 1 in size, so that the products cannot overflow.
    slopes = slopes.astype(np.float64) / (np.abs(slopes).max() or 1)
    for own in (member == k for k in np.unique(member)):
        gradients = (slopes[own, :, None] * inputs[own, None, :]).reshape(own.sum(), -1)
        line = gradients @ top_eigenpairs(gradients, n_threads=n_threads).vectors[0]
        scores[own] = np.abs(line - line.mean())
    return scores


def _highest(scores: Floats, member: NDArray[np.intp], spare: np.ndarray) -> NDArray[np.intp]:
    """The rows in descending order of score, with at most `spare[k]` of class k."""
    order = np.argsort(-scores, kind="stable")
    allowed = np.concatenate([order[member[order] == k][:count] for k, count in enumerate(spare)])
    return order[np.isin(order, allowed) & (scores[order] > 0)]
