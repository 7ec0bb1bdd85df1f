"""The slope of each row's loss in a linear model's outputs. Times the row, it is the gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.svm import SVC, LinearSVC

from robustcore._common.checks import Floats

Slopes = Callable[[Any, np.ndarray, np.ndarray], Floats]

# A row that the model has fitted exactly to the margin still pulls on it.
_MARGIN_TOLERANCE = 1e-2


def slopes_for(model: object) -> Slopes:
    """The function `(fitted model, X, y) -> (n, outputs)` for this kind of model."""
    if isinstance(model, Ridge | LinearRegression):
        return _squared_error
    if isinstance(model, RidgeClassifier):
        return _squared_margin
    if isinstance(model, LogisticRegression):
        return _logistic
    if isinstance(model, LinearSVC) and model.multi_class == "ovr":
        return _hinge if model.loss == "hinge" else _squared_hinge
    if isinstance(model, SVC) and model.kernel == "linear":
        return _hinge
    raise TypeError(
        "estimator must be Ridge, LinearRegression, RidgeClassifier, LogisticRegression, "
        f"LinearSVC (one against the rest) or SVC(kernel='linear'), not {model!r}; "
        "put any preprocessing before Sever in a pipeline"
    )


def _squared_error(model: Any, X: np.ndarray, y: np.ndarray) -> Floats:
    return model.predict(X).reshape(len(X), -1) - y.reshape(len(X), -1)


def _squared_margin(model: Any, X: np.ndarray, y: np.ndarray) -> Floats:
    outputs, signs = _outputs_and_signs(model, X, y)
    return outputs - signs


def _logistic(model: Any, X: np.ndarray, y: np.ndarray) -> Floats:
    slopes = model.predict_proba(X) - (y[:, None] == model.classes_)
    return slopes[:, 1:] if len(model.classes_) == 2 else slopes


def _hinge(model: Any, X: np.ndarray, y: np.ndarray) -> Floats:
    if isinstance(model, SVC):
        # Rows on the margin, where the loss has a kink, take the slope that the optimum gave them.
        slopes = np.zeros((len(X), 1))
        slopes[model.support_] = -model.dual_coef_.T / model.C
        return slopes
    outputs, signs = _outputs_and_signs(model, X, y)
    return -signs * (signs * outputs < 1 + _MARGIN_TOLERANCE)


def _squared_hinge(model: Any, X: np.ndarray, y: np.ndarray) -> Floats:
    outputs, signs = _outputs_and_signs(model, X, y)
    return -signs * np.maximum(1 - signs * outputs, 0)


def _outputs_and_signs(model: Any, X: np.ndarray, y: np.ndarray) -> tuple[Floats, Floats]:
    outputs = model.decision_function(X).reshape(len(X), -1)
    return outputs, np.where(y[:, None] == model.classes_[-outputs.shape[1] :], 1.0, -1.0)
