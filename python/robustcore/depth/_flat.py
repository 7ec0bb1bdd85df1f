"""The affine subspace in which the rows lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore.depth._frame import Cloud, lower_median

# Error bounds grow with every column that is eliminated; up to here they stay negligible.
MOST_DIMENSIONS = 16
# This many rows nearly always show that the subspace is everything, or too large to matter.
_TRIAL_ROWS = 4 * MOST_DIMENSIONS


@dataclass(frozen=True)
class Flat:
    """`origin` plus the span of `basis`, found by Gaussian elimination with error bounds.

    Keeping only `columns` is an affine map that is one-to-one on the flat. So it changes no
    depth, and unlike a rotation it rounds nothing.
    """

    origin: Cloud
    columns: list[int]
    basis: list[Cloud]

    def holds(self, points: Cloud) -> NDArray[np.bool_]:
        rest = _offsets(points, self.origin)
        for column, vector in zip(self.columns, self.basis, strict=True):
            rest = _eliminate(rest, column, vector)
        return np.asarray((np.abs(rest.values) <= rest.slack).all(axis=1))

    def lift(self, coordinates: Floats) -> Floats:
        """The points of the flat that have these `coordinates` in `columns`."""
        points = np.repeat(self.origin.values, len(coordinates), axis=0)
        for wanted, column, vector in zip(coordinates.T, self.columns, self.basis, strict=True):
            points += (wanted - points[:, column])[:, None] * vector.values
        points[:, self.columns] = coordinates
        return points


def find_flat(rows: Cloud) -> Flat | None:
    """The least flat that holds `rows`; None if it is everything or exceeds `MOST_DIMENSIONS`."""
    n, d = rows.values.shape
    if n > _TRIAL_ROWS and find_flat(rows.take(slice(0, n, -(-n // _TRIAL_ROWS)))) is None:
        return None
    origin = rows.take([int(np.abs(rows.values - lower_median(rows.values)).max(axis=1).argmin())])
    rest = _offsets(rows, origin)
    columns: list[int] = []
    basis: list[Cloud] = []
    while (sure := np.abs(rest.values) > rest.slack).any():
        if len(columns) == min(d - 1, MOST_DIMENSIONS):
            return None
        sizes = np.where(sure, np.abs(rest.values), 0)
        # The row whose direction is best known, on its largest coordinate.
        vagueness = np.full(n, np.inf)
        np.divide(rest.slack.max(axis=1), sizes.max(axis=1), out=vagueness, where=sure.any(axis=1))
        row = int(vagueness.argmin())
        column = int(sizes[row].argmax())
        ratios = rest.values[row] / rest.values[row, column]
        slack = (rest.slack[row] + np.abs(ratios) * rest.slack[row, column]) / sizes[row, column]
        columns.append(column)
        basis.append(Cloud(ratios, slack))
        rest = _eliminate(rest, column, basis[-1])
    return Flat(origin, columns, basis)


def _offsets(points: Cloud, origin: Cloud) -> Cloud:
    return Cloud(points.values - origin.values, points.slack + origin.slack)


def _eliminate(vectors: Cloud, column: int, pivot: Cloud) -> Cloud:
    along, along_slack = vectors.values[:, [column]], vectors.slack[:, [column]]
    slack = vectors.slack + along_slack * np.abs(pivot.values) + np.abs(along) * pivot.slack
    slack[:, column] = 0
    return Cloud(vectors.values - along * pivot.values, slack)
