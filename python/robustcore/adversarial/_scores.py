"""Margins and cross-entropy of class scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from robustcore._common.checks import Floats

# A confident row's slope would underflow to zero, and hide the direction that fools it.
_LEAST_SLOPE = 1e-150


class CrossEntropy(NamedTuple):
    """Each row's loss. Its gradient in the scores is `slope * direction`, row by row."""

    loss: Floats
    slope: Floats
    direction: Floats


def per_class(scores: Floats) -> Floats:
    """A column for each class. A lone score is that of class 1, against zero for class 0."""
    scores = scores.reshape(len(scores), -1)
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


def rival_leads(scores: Floats, truth: NDArray[np.intp]) -> Floats:
    """How far each class scores above the true one; minus infinity for the true class itself."""
    rows = np.arange(len(scores))
    leads = per_class(scores) - per_class(scores)[rows, truth, None]
    leads[rows, truth] = -np.inf
    return leads


def cross_entropy(scores: Floats, truth: NDArray[np.intp]) -> CrossEntropy:
    """Cross-entropy through the log-odds of a mistake, which never saturate as softmax does."""
    leads = rival_leads(scores, truth)
    log_odds = special.logsumexp(leads, axis=1)
    direction = np.exp(leads - log_odds[:, None])
    direction[np.arange(len(scores)), truth] = -1
    return CrossEntropy(
        loss=np.logaddexp(0, log_odds),
        slope=np.maximum(special.expit(log_odds), _LEAST_SLOPE),
        direction=direction[:, -scores[0].size :].reshape(scores.shape),
    )


def scale_rows(factors: Floats, rows: Floats) -> Floats:
    """Each example of `rows`, whatever its shape, times its own factor."""
    return (factors * rows.T).T
