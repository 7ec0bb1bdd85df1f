"""Which training rows `FitOnInliers` keeps."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from robustcore._common.checks import Mask
from robustcore._covariance.support import find_support
from robustcore._input.arrays import real_array
from robustcore._mean import fit_mean
from robustcore.sklearn._leverage import bad_leverage
from robustcore.sklearn._options import unmasked

# Fewer rows cannot say what is usual among them.
_FEWEST_ROWS = 10


def numeric_part(X: Any) -> Any:
    """A frame's columns of numbers and flags, or all of anything else, as a matrix of floats."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        kinds = frame.schema.dtypes()
        numeric = [j for j, kind in enumerate(kinds) if kind.is_numeric() or kind == nw.Boolean]
        if not numeric:
            raise ValueError("X has no column of numbers to judge; encode it in an earlier step")
        X = real_array(frame[:, numeric].to_native(), "X")
    return check_array(
        unmasked(X), accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False
    )


def weighted_rows(sample_weight: Any, n: int) -> Mask:
    """The rows that have weight. The estimator itself will refuse weights that make no sense."""
    weighted = np.asarray(sample_weight) != 0
    return weighted if weighted.shape == (n,) and weighted.any() else np.ones(n, dtype=bool)


@dataclass(frozen=True)
class Judge:
    """Each method gives the rows to keep, among those that are `present`."""

    share: float | None
    seed: int
    threads: int

    def by_class(self, rows: Any, y: Any, present: Mask) -> Mask:
        """With several outputs, each combination of labels is a class."""
        labels = check_array(y, accept_sparse=True, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
        labels = labels.toarray() if sparse.issparse(labels) else labels.reshape(len(labels), -1)
        codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in labels.T])
        member = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
        kept = present.copy()
        for k in np.flatnonzero(np.bincount(member) >= _FEWEST_ROWS):
            own = np.flatnonzero(member == k)
            kept[own] = self.inliers(rows[own], present[own])
        return kept

    def with_target(self, rows: Any, y: Any, present: Mask) -> Mask:
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        targets = targets.reshape(len(targets), -1)
        if sparse.issparse(rows):
            return self.inliers(sparse.hstack([rows, targets], format="csr"), present)
        kept = self.inliers(np.hstack([rows, targets]), present)
        if self.share is None:
            for target in targets.T:
                whole = kept & np.isfinite(rows).all(axis=1)
                kept[whole] = ~bad_leverage(rows[whole], target[whole], self.seed)
        return kept

    def inliers(self, rows: Any, present: Mask) -> Mask:
        """A missing cell is no evidence: the estimator may fill it, and otherwise refuses it."""
        kept = present.copy()
        if self.share == 1 or present.sum() < _FEWEST_ROWS:
            return kept
        if sparse.issparse(rows):
            rows = rows[np.flatnonzero(present)]
            if np.isfinite(rows.data).all():
                kept[present] = ~fit_mean(rows, seed=self.seed, n_threads=self.threads).outliers
            return kept
        seen = np.isfinite(rows)
        columns = seen[present].any(axis=0)
        if not columns.any():
            return kept
        if not columns.all():
            rows, seen = rows[:, columns], seen[:, columns]
        whole = present & seen.all(axis=1)
        if (holed := present & ~whole & seen.any(axis=1)).any():
            judged = whole | holed
            fit = fit_mean(rows[judged], cells=True, seed=self.seed, n_threads=self.threads)
            assert fit.cells is not None
            kept[judged] = ~(fit.outliers | (fit.cells & seen[judged]).any(axis=1))
        if whole.sum() >= max(_FEWEST_ROWS, present.sum() / 2):
            rows = rows if whole.all() else rows[whole]
            kept[whole] = find_support(rows, None, self.share, self.seed, self.threads).kept
        return kept
