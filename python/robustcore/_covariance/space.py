"""The coordinates in which the covariance's search sees a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats, Mask
from robustcore._common.scale import Scale, robust_scale
from robustcore._covariance.model import ROWS_PER_COLUMN, row_blocks
from robustcore._groups.metric import squared_lengths
from robustcore.linalg import top_eigenpairs

# Wider tables are searched in this many leading axes at most, and one for so many rows.
_MOST_COLUMNS, _MOST_AXES, _ROWS_PER_AXIS = 500, 32, 10
# Columns are described from this many rows.
_ROUGH_ROWS = 1024
# Cells are clipped here, so that sums of their squares stay finite in single precision.
_FARTHEST = 1e12


class Points(NamedTuple):
    """Rows as the search sees them. Only a table that was reduced to axes has `lengths`."""

    coordinates: Floats
    #: Two columns: the distances from the centre, and from the axes.
    lengths: Floats
    #: Which cells hold the rarer of their column's two values, or a zero that is its floor.
    flags: Mask

    def take(self, chosen: Mask) -> "Points":
        if chosen.all():
            return self
        return Points(self.coordinates[chosen], self.lengths[chosen], self.flags[chosen])


@dataclass(frozen=True)
class Space:
    """Standardised columns, or their leading axes if they are too many.

    A column in which half of the rows agree is left to the mean: by distance, all its other values
    would be outliers.
    """

    columns: NDArray[np.intp]
    scale: Scale
    axes: Floats | None
    #: For each coordinate, the variance under which a gap is only a step of a discrete column.
    blur: Floats
    flag_columns: NDArray[np.intp]
    flag_values: Floats

    @classmethod
    def learn(cls, rows: np.ndarray, sample: NDArray[np.intp], threads: int) -> Self:
        """From the finite rows `sample`, which are in random order."""
        rough = sample[:_ROUGH_ROWS]
        parts = [_describe(rows[rough, part]) for part in row_blocks(rows.shape[1], len(rough))]
        centre, unit, step, tied, special = map(np.concatenate, zip(*parts, strict=True))
        columns, flags = np.flatnonzero(~tied), np.flatnonzero(~np.isnan(special))
        scale, blur = Scale(centre[columns], unit[columns]), step[columns] ** 2 / 4
        n, d, axes = len(sample), len(columns), None
        if d > min(_MOST_COLUMNS, n / ROWS_PER_COLUMN):
            cells = np.empty((n, d), np.float32)
            for part in row_blocks(n, rows.shape[1]):
                cells[part] = scale.standardised(rows[sample[part]][:, columns], _FARTHEST)
            count = min(max(n // _ROWS_PER_AXIS, 1), _MOST_AXES, d)
            pairs = top_eigenpairs(cells, count, tolerance=1e-2, max_passes=20, n_threads=threads)
            axes = pairs.vectors.astype(np.float64)
            blur = axes**2 @ blur
        return cls(columns, scale, axes, blur, flags, special[flags])

    def points(self, block: np.ndarray) -> Points:
        cells = self.scale.standardised(block[:, self.columns], _FARTHEST)
        flags = block[:, self.flag_columns] == self.flag_values
        if self.axes is None:
            return Points(cells, cells[:, :0], flags)
        along, whole = cells @ self.axes.T, squared_lengths(cells)
        cells -= along @ self.axes
        return Points(along, np.sqrt(np.c_[whole, squared_lengths(cells)]), flags)

    def gather(self, *sources: tuple[np.ndarray, NDArray[np.intp]]) -> Points:
        """The chosen rows of each table, one after the other."""
        parts = [
            self.points(rows[chosen[part]])
            for rows, chosen in sources
            for part in row_blocks(len(chosen), rows.shape[1])
        ]
        return Points(*map(np.concatenate, zip(*parts, strict=True)))

    def map(self, function: Callable[[Points], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`function` of all rows, a block at a time. Non-finite rows give anything."""
        with np.errstate(invalid="ignore"):
            return np.concatenate([function(self.points(rows[p])) for p in row_blocks(*rows.shape)])


def _describe(cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each column's centre, unit and step, whether it is tied, and its flag's value or NaN."""
    scale = robust_scale(cells)
    ordered = np.sort(scale.standardised(cells, _FARTHEST), axis=0)
    steps = np.sort(np.diff(ordered, axis=0), axis=0)
    count = np.count_nonzero(steps, axis=0)
    usual = steps[len(steps) - 1 - count // 2, np.arange(cells.shape[1])]
    tied = 2 * np.count_nonzero(ordered, axis=0) <= len(cells)
    low, high = cells.min(axis=0), cells.max(axis=0)
    special = np.where(~tied & (low == 0), 0.0, np.nan)
    special[tied & (count == 1)] = np.where(low == scale.centre, high, low)[tied & (count == 1)]
    return *scale, usual, tied, special
