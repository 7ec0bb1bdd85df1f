"""From scikit-learn's conventions to the options of the core."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import validate_data

from robustcore._common.checks import integer
from robustcore._common.threads import thread_count
from robustcore._input.arrays import real_array
from robustcore._input.evidence import matched_by_name
from robustcore._mean import MeanFit, fit_mean

RandomState = int | np.random.RandomState | None


def seed_from(random_state: RandomState) -> int:
    """An integer is the seed itself, so that an estimator agrees with `fit_mean`."""
    if isinstance(random_state, numbers.Integral):
        return integer(random_state, "random_state", 0, 2**64 - 1)
    return int(check_random_state(random_state).randint(2**31 - 1))


def threads_from(n_jobs: int | None) -> int | None:
    """None keeps the core's default, which joblib's workers limit; -1 is all of those threads."""
    if n_jobs is None:
        return None
    if integer(n_jobs, "n_jobs", -(2**31)) == 0:
        raise ValueError("n_jobs must not be 0; pass 1 for one thread, or -1 for all")
    return n_jobs if n_jobs > 0 else max(thread_count(None) + 1 + n_jobs, 1)


def wrapped_has(method: str) -> Callable[[Any], bool]:
    """For `available_if`: whether a meta-estimator's own estimator has the method."""
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` as floats. NaN and infinity pass, since they are one more way for a row to be wrong."""
    return validate_data(
        estimator,
        unmasked(X),
        reset=reset,
        accept_sparse="csr" if get_tags(estimator).input_tags.sparse else False,
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
    )


def unmasked(X: Any) -> Any:
    """`X` with NaN for masked cells, since scikit-learn would read what lies under the mask."""
    return real_array(X, "X") if isinstance(X, np.ma.MaskedArray) else X


def reference_from(estimator: Any) -> Any:
    """The trusted rows, with a frame's columns in the order of the training rows'."""
    reference = estimator.reference
    names = getattr(estimator, "feature_names_in_", None)
    return reference if names is None else matched_by_name(reference, names)


def fit_core(estimator: Any, X: Any, seed: int, sample_weight: Any) -> MeanFit:
    """`fit_mean`, with the estimator's parameters and its names for the columns."""
    fit = fit_mean(
        X,
        eps=estimator.eps,
        sigma=estimator.sigma,
        sample_weight=sample_weight,
        reference=reference_from(estimator),
        cells=estimator.cells,
        method=estimator.method,
        seed=seed,
        n_threads=threads_from(estimator.n_jobs),
    )
    assert fit.scoring is not None
    names = getattr(estimator, "feature_names_in_", None)
    fit.scoring.labels = labels = None if names is None else tuple(names)
    # The scores stay unread, so that only those who ask pay for them.
    return replace(fit, scores=None, column_names=labels)  # type: ignore[arg-type]
