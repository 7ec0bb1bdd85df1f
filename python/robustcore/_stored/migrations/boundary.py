"""The boundary of a detector that was pickled by the first release. Nothing fits one any more.

Such a detector must go on predicting as it did.
"""

from dataclasses import dataclass

import numpy as np

from robustcore._common.checks import Floats
from robustcore._stored.door import Stored

_CELLS_AT_ONCE = 1 << 22
_HIGHEST = 1e150


@dataclass(frozen=True)
class _Shape(Stored, kind="BoundaryShape"):
    """A covariance in standardised columns: leading axes, and one variance for all the rest."""

    centre: Floats
    units: Floats
    axes: Floats
    spreads: Floats
    rest: float

    def whiten(self, rows: np.ndarray) -> Floats:
        """Each row's coordinates along the axes, and then what the axes leave of it."""
        scaled = (rows - self.centre) / self.units
        along = scaled @ self.axes.T
        return np.hstack([along / self.spreads, (scaled - along @ self.axes) / self.rest])

    def distances(self, white: Floats) -> Floats:
        """Two columns, along the axes and away from them, so that neither drowns the other."""
        parts = np.split(white, [len(self.axes)], axis=1)
        # Where the axes span everything, the second part is only rounding.
        parts = parts[: 1 + (len(self.axes) < len(self.centre))]
        return np.column_stack([np.linalg.norm(part, axis=1) for part in parts])


@dataclass(frozen=True)
class _GroupTest(Stored, kind="BoundaryTest"):
    """The half-space beyond which a removed group lies, or the ball that holds a tight one."""

    centre: Floats
    ball: bool
    usual: float = 0.0
    threshold: float = 1.0

    def score(self, white: Floats) -> Floats:
        value = -np.linalg.norm(white - self.centre, axis=1) if self.ball else white @ self.centre
        return (value - self.usual) / (self.threshold - self.usual)


class Boundary(Stored):
    """A test of distance from the kept rows, and one test for each group that was removed."""

    shape: _Shape
    usual: Floats
    widths: Floats
    threshold: float
    groups: list[_GroupTest]

    def score(self, X: np.ndarray) -> Floats:
        """The highest score that any test gives each row."""
        blocks = np.array_split(X, min(len(X), 1 + X.size // _CELLS_AT_ONCE))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.concatenate([self._score(self.shape.whiten(block)) for block in blocks])
        return np.fmin(scores, _HIGHEST)

    def _score(self, white: Floats) -> Floats:
        far = self._excess(self.shape.distances(white)) / self.threshold
        return np.max([far, *(group.score(white) for group in self.groups)], axis=0)

    def _excess(self, distances: Floats) -> Floats:
        return ((distances - self.usual) / self.widths).max(axis=1)
