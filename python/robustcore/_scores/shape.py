"""The centre, the columns' units and the leading axes of a sample of rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from robustcore._common.checks import Floats
from robustcore._scores.company import FEWEST_ROWS
from robustcore._scores.rows import dense_part, project
from robustcore._stored import Stored
from robustcore.linalg import top_eigenpairs

_MOST_AXES, _ROWS_PER_AXIS = 32, 10
# Axes need only be near the leading ones, since their variances are measured afterwards.
_TOLERANCE, _MOST_PASSES = 0.1, 6
# Added to every variance, as a share of the mean variance.
_RIDGE = 0.1
# Enough rows for a rough median and a rough spread of each column.
_ROUGH_ROWS = 63
# A row this many times as far out as the upper quartile would set the units by itself.
_WILD = 10.0
# The unit of a table that never varies, as a share of its largest cell.
_RESOLUTION = 1e-9
_LEAST_UNIT = 1e-307


@dataclass(frozen=True, eq=False)
class Shape(Stored, kind="ScoreShape"):
    """A covariance in standardised columns: leading axes, and one variance for all the rest."""

    centre: Floats
    gain: Floats
    axes: Floats
    variances: Floats
    rest: float

    @classmethod
    def learn(cls, sample: Any, threads: int, count: int | None) -> tuple[Self, np.ndarray]:
        """The shape of a sample in random order, and a mask of the rows that were not wild.

        It has `count` axes, or by default those that stand out from the noise.
        """
        d = sample.shape[1]
        columns, offsets = dense_part(sample)
        offsets /= 4  # so that no difference overflows
        rough = offsets[:_ROUGH_ROWS]
        middle = np.sort(rough, axis=0)[len(rough) // 2]
        offsets -= middle
        tame = _tame(offsets)
        offsets = offsets if tame.all() else offsets[tame]
        units, usual_unit = _units(offsets, middle)
        offsets /= units
        shift = offsets.mean(axis=0)

        centre, gain = np.zeros(d), np.full(d, 0.25 / usual_unit)
        centre[columns], gain[columns] = 4 * (middle + shift * units), 0.25 / units
        found = _leading_axes((offsets - shift).astype(np.float32), count, threads)
        axes = np.zeros((len(found), d))
        axes[:, columns] = found

        along, squares = project(sample, centre, gain, axes)
        variances, total = (along[tame] ** 2).mean(axis=0), squares[tame].mean()
        count = len(axes) if count else _count_above_noise(variances, total, len(offsets), d)
        rest = max(total - variances[:count].sum(), 0) / max(d - count, 1)
        ridge = _RIDGE * total / d or 1.0
        return cls(centre, gain, axes[:count].copy(), variances[:count] + ridge, rest + ridge), tame

    def squared_distances(self, along: Floats, squares: Floats) -> Floats:
        """Mahalanobis distances, from what `project` gives for the axes."""
        off_axes = np.maximum(squares - np.einsum("ij,ij->i", along, along), 0)
        return np.einsum("ij,ij,j->i", along, along, 1 / self.variances) + off_axes / self.rest

    def solve(self, offset: Floats) -> Floats:
        """The inverse covariance times a standardised offset."""
        along = self.axes @ offset
        return offset / self.rest + (along * (1 / self.variances - 1 / self.rest)) @ self.axes


def _tame(offsets: Floats) -> np.ndarray:
    rough = np.abs(offsets[:_ROUGH_ROWS])
    spreads = np.sort(rough, axis=0)[3 * len(rough) // 4]
    with np.errstate(over="ignore"):
        scaled = offsets / np.where(spreads > 0, spreads, np.inf)
        squares = np.einsum("ij,ij->i", scaled, scaled)
        return squares <= _WILD**2 * max(np.sort(squares)[3 * len(squares) // 4], 1)


def _units(offsets: Floats, middle: Floats) -> tuple[Floats, float]:
    """Each column's standard deviation, and the usual one, which a constant column borrows."""
    reach = np.maximum(offsets.max(axis=0), -offsets.min(axis=0))
    varies = reach > 0
    units = reach * (offsets / np.where(varies, reach, 1)).std(axis=0)
    varies &= units > 0
    usual = np.median(units[varies]) if varies.any() else _RESOLUTION * (abs(middle).max() or 1)
    # A mostly constant column has a tiny deviation, beside which any other value would look wild.
    tied = 2 * np.count_nonzero(offsets, axis=0) <= len(offsets)
    units = np.where(varies, np.where(tied, np.clip(usual, units, reach), units), usual)
    return np.maximum(units, _LEAST_UNIT), max(float(usual), _LEAST_UNIT)


def _leading_axes(rows: np.ndarray, count: int | None, threads: int) -> np.ndarray:
    if len(rows) < FEWEST_ROWS:
        return rows[:0]  # an axis would be little but the line between two rows
    count = min(*rows.shape, count or min(_MOST_AXES, max(len(rows) // _ROWS_PER_AXIS, 1)))
    return top_eigenpairs(
        rows, count, tolerance=_TOLERANCE, max_passes=_MOST_PASSES, n_threads=threads
    ).vectors


def _count_above_noise(variances: Floats, total: float, n: int, d: int) -> int:
    """How many axes to keep. One that fits the sample's noise would make new rows look odd."""
    if len(variances) in (0, d):
        return len(variances)
    rests = (total - np.cumsum(variances)) / (d - 1 - np.arange(len(variances)))
    marchenko_pastur_edge = rests * (1 + np.sqrt(d / n)) ** 2
    return int(np.flatnonzero(variances > marchenko_pastur_edge).max(initial=0)) + 1
