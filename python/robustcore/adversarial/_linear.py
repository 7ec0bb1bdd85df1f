"""Linear classifiers under the logistic loss."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, choice
from robustcore._common.distance import distances
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import class_indices, examples, labels
from robustcore._stored import Stored
from robustcore.adversarial._ball import NORMS
from robustcore.adversarial._scores import cross_entropy, per_class, rival_leads, scale_rows

_DUAL_METRIC = {"linf": "cityblock", "l2": "euclidean"}


class LinearModel(Stored):
    """A linear classifier with the logistic loss, or softmax cross-entropy for several classes.

    Parameters
    ----------
    coef : array_like of shape (d,), (1, d) or (n_classes, d)
        One row means two classes, and a positive score predicts the second.
    intercept : float or array_like, with one value for each row of `coef`
        Added to the scores.
    classes : array_like, optional
        The labels, numbers or text, in the order of the scores. By default 0, 1, ...

    Attributes
    ----------
    coef : ndarray of shape (1, d) or (n_classes, d)
    intercept : ndarray of shape (1,) or (n_classes,)
    classes : ndarray of shape (n_classes,)

    Examples
    --------
    >>> model = LinearModel([3, 4], -5, classes=["no", "yes"])
    >>> model.predict([[0, 0], [3, 4]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self, coef: ArrayLike, intercept: ArrayLike = 0.0, *, classes: ArrayLike | None = None
    ) -> None:
        self.coef = np.array(finite_array(coef, "coef", (1, 2)), ndmin=2)
        offsets = finite_array(intercept, "intercept", (0, 1))
        if offsets.size not in (1, len(self.coef)):
            raise ValueError(f"intercept has {offsets.size} values; coef has {len(self.coef)} rows")
        self.intercept = np.zeros(len(self.coef)) + offsets
        count = max(2, len(self.coef))
        self.classes = np.arange(count) if classes is None else np.array(classes)
        if self.classes.shape != (count,) or len(set(self.classes.tolist())) != count:
            raise ValueError(f"classes must be {count} different labels, not {classes!r}")

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """Copy a fitted scikit-learn linear classifier.

        Predictions match the estimator's. The loss is logistic, whatever it was trained with.
        A multi-label classifier is refused.

        Examples
        --------
        >>> from sklearn.svm import LinearSVC
        >>> fitted = LinearSVC().fit([[-1.0], [1.0]], ["low", "high"])
        >>> LinearModel.from_sklearn(fitted).predict([[5.0]]).tolist()
        ['high']
        """
        if not all(hasattr(estimator, name) for name in ("coef_", "intercept_", "classes_")):
            raise TypeError(
                "estimator must be a fitted linear classifier, with coef_, intercept_ and classes_"
            )
        if hasattr(estimator, "decision_function_shape") and len(estimator.classes_) > 2:
            raise TypeError("estimator votes among pairs of classes; use LinearSVC instead")
        # A ridge classifier has the same public attributes for several labels as for several
        # classes. Only its predictions tell them apart.
        if hasattr(estimator, "predict") and _labels_per_row(estimator) > 1:
            raise TypeError(
                "estimator is multi-label, but LinearModel predicts one class for each row; "
                "fit a classifier for each label"
            )
        return cls(estimator.coef_, estimator.intercept_, classes=estimator.classes_)

    def __repr__(self) -> str:
        return f"<LinearModel: {len(self.classes)} classes, {self.coef.shape[1]} features>"

    def scores(self, X: ArrayLike) -> Floats:
        """`X @ coef.T + intercept`, with each example flattened."""
        return self._flat(X) @ self.coef.T + self.intercept

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's predicted label."""
        return self.classes[per_class(self.scores(X)).argmax(axis=1)]

    def loss_and_gradient(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Each row's loss, and its gradient in that row."""
        loss, slope, direction = cross_entropy(*self._scores_and_truth(X, y))
        return loss, scale_rows(slope, direction @ self.coef).reshape(np.shape(X))

    def parameter_gradient(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """The gradient of the mean loss in `coef`, flattened, and then in `intercept`."""
        _, slope, direction = cross_entropy(*self._scores_and_truth(X, y))
        residuals = scale_rows(slope / len(slope), direction)
        return np.r_[(residuals.T @ self._flat(X)).ravel(), residuals.sum(axis=0)]

    def move_parameters(self, step: Floats) -> None:
        """Add `step`, ordered as `parameter_gradient` is, to the parameters."""
        self.coef += step[: self.coef.size].reshape(self.coef.shape)
        self.intercept += step[self.coef.size :]

    def exact_radius(self, X: ArrayLike, y: ArrayLike, *, norm: str = "linf") -> Floats:
        """Each row's exact distance to the nearest misclassified input, with no box.

        Parameters
        ----------
        X, y : array_like
            Inputs and their labels.
        norm : {"linf", "l2"}
            The norm that measures the distance.

        Returns
        -------
        ndarray of shape (n,)
            Zero for a row that is already misclassified; infinite if no change can fool it.

        Examples
        --------
        >>> LinearModel([3, 4]).exact_radius([[3, 4], [3, 4]], [1, 0], norm="l2")
        array([5., 0.])
        """
        metric = _DUAL_METRIC[choice(norm, "norm", NORMS)]
        scores, truth = self._scores_and_truth(X, y)
        weights = per_class(self.coef.T).T
        rates = distances(weights, weights, metric)[truth]
        margins = -rival_leads(scores, truth)
        # A rival with the same weights never gains, so it wins now or never.
        radii = np.divide(margins, rates, out=np.full_like(rates, np.inf), where=rates > 0)
        return np.where(per_class(scores).argmax(axis=1) == truth, radii.min(axis=1), 0) + 0.0

    def _flat(self, X: ArrayLike) -> Floats:
        rows = examples(X)
        if rows[0].size != self.coef.shape[1]:
            raise ValueError(f"X has {rows[0].size} features; the model has {self.coef.shape[1]}")
        return rows.reshape(len(rows), -1)

    def _scores_and_truth(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[np.intp]]:
        scores = self.scores(X)
        return scores, class_indices(labels(y, len(scores)), self.classes)


def _labels_per_row(estimator: Any) -> int:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return np.size(estimator.predict(np.zeros((1, np.shape(estimator.coef_)[-1]))))
