"""A table with some bad rows, and the error of an estimate on it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from accuracy.faults import FAULTS


@dataclass(frozen=True)
class Case:
    """The first `bad` rows of `X` are bad. Errors are divided by `unit`, column by column."""

    X: np.ndarray
    bad: int
    unit: np.ndarray
    #: Other clean rows.
    reference: np.ndarray

    def in_standard_errors(self, points: np.ndarray) -> np.ndarray:
        """Points about the mean of the good rows, scaled so that its standard error is 1."""
        good = self.X[self.bad :]
        error = np.sqrt((good.var(axis=0, ddof=1) / self.unit**2).sum() / len(good))
        return (points - good.mean(axis=0)) / (self.unit * (error or 1))

    def ratio(self, estimate: np.ndarray) -> float:
        """The estimate's error over that of the good rows' mean."""
        return float(np.hypot(1, np.linalg.norm(self.in_standard_errors(estimate))))


def units_of(X: np.ndarray) -> np.ndarray:
    """Standard deviations if they differ so much that the columns must be in different units."""
    spread = X.std(axis=0)
    usual, wide = np.quantile(spread[spread > 0], [0.5, 0.95]) if spread.any() else (1, 1)
    return np.where(spread > 0, spread, 1) if wide > 5 * usual else np.ones(len(spread))


def corrupt(
    rng: Generator,
    rows: np.ndarray,
    unit: np.ndarray,
    trusted: int,
    fault: str | np.ndarray | None,
    share: float,
) -> Case:
    """Sets some rows aside as trusted, and replaces others by a named fault or by given rows."""
    reference, X = rows[:trusted], rows[trusted:].copy()
    bad = 0 if fault is None else min(max(round(share * len(X)), 1), (len(X) - 1) // 2)
    if isinstance(fault, str):
        corrupted, mask = FAULTS[fault](rng, X / unit, bad / len(X), int(rng.integers(2**32)))
        X = np.vstack([corrupted[mask] * unit, X[~mask]])
    elif fault is not None:
        bad = min(bad, len(fault))
        X[:bad] = fault[:bad]
    return Case(X, bad, unit, reference)
