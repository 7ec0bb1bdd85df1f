"""What the kept rows lead one to expect of the next row, and of the next batch."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._running.blocks import DEVIATION, HIGH, LOW, MEAN, WANDER, Block

# A cell may lie this many times as far from the mean as any before it on its side: the first if
# the tail is Gaussian, and up to the second as it gets longer.
_GAP = (2.0, 8.0)
# No side reaches less far than this many standard deviations.
_LEAST_REACH = 3.0
# A past of this many rows has shown so little of its tails that its gaps are doubled.
_SHORT_PAST = 32
# A column that is almost all one value shows its range once the rest adds up to this many maxima.
_SETTLED_MASS = 4.0
# A constant column may leave its value by the first times it, or times the usual column's reach. A
# column of zeros, which may be a rare amount, may by the second times the table's largest cell.
_CONSTANT_GAP = (30.0, 1e4)
# In a row's length no cell within its fence counts as more than this many standard deviations.
_LONGEST_CELL = 6.0
# A squared standard normal exceeds this about once in 100,000 times.
_SURPRISE = 20.0
# A batch may have this many times the usual variance, not counting a few rows at its extremes.
_MOST_VARIANCE, _EXTREME_ROWS, _EXTREME_SHARE = 6.0, 4, 0.15
# A block that has passed a fence before may reach this many times as far as a narrower one.
_BENEFIT_OF_DOUBT = 2.0
# A block that holds a cell this many fences out would spoil the mean by itself.
_ABSURD = 10.0
_DRIFTING = 0.25


class Past:
    """`freedom` is the number of independent columns that the table is worth, or less."""

    @np.errstate(all="ignore")
    def __init__(self, block: Block, freedom: float = 1.0) -> None:
        self.block, self.freedom, cells, n = block, freedom, block.cells, block.size
        d = cells.shape[1]
        self.mean, self.deviation = cells[MEAN], cells[DEVIATION]
        self.varies = self.deviation > 0
        reach = np.array([self.mean - cells[LOW], cells[HIGH] - self.mean])
        mass = n * reach.min(axis=0) / reach.max(axis=0)
        reach = np.maximum(reach, _LEAST_REACH * self.deviation)
        heaviness = (reach / self.deviation) ** 2 / (2 * math.log(max(n, 3)))
        # Among many columns some have, by chance, shown nothing of their tails yet.
        gap = (_GAP[0] * heaviness).clip(*_GAP) * (1 + _SHORT_PAST / n + math.sqrt(d / n))
        gap *= (_SETTLED_MASS / mass.clip(1, _SETTLED_MASS)) ** 3
        #: How far below and above the mean a cell may lie.
        self.fence = gap * reach
        if not self.varies.all():
            zero = _CONSTANT_GAP[1] * np.abs(cells[LOW:]).max() or np.inf
            size = np.maximum(np.abs(self.mean), np.median(reach.max(axis=0)))
            lone = np.where(self.mean == 0, zero, _CONSTANT_GAP[0] * size)
            self.fence = np.where(self.varies, self.fence, lone)
        self.fence = self.fence.clip(1e-300, 1e308)
        unit = np.maximum(self.deviation, self.fence.max(axis=0) / _LONGEST_CELL)
        self.frame = self.mean, 1 / unit
        self.usual_length = max(float(np.sqrt(np.sum((self.deviation / unit) ** 2))), 1e-3)
        self._most_variance = _MOST_VARIANCE * self.usual_length**2
        longest = self.usual_length * block.longest**2 * (1 + _SHORT_PAST / 2 / n)
        self._length_gap = math.hypot(longest, _LONGEST_CELL) - self.usual_length

    def lengths(self, rows: np.ndarray) -> Floats:
        """Distances from the mean. Not finite for a row that is not, or that is too far out."""
        none = np.empty((0, rows.shape[1]))
        return np.sqrt(_robustcore.chunk_project(rows, self.frame, none, 1)[1], dtype=np.float64)

    def length_excess(self, lengths: Floats) -> Floats:
        """Like every excess, 0 for a usual row and 1 at the fence."""
        return (lengths - self.usual_length) / self._length_gap

    @np.errstate(all="ignore")
    def cell_excess(self, cells: np.ndarray, columns: slice | np.ndarray = slice(None)) -> Floats:
        offsets, (below, above) = cells - self.mean[columns], self.fence[:, columns]
        return np.maximum(-offsets / below, offsets / above)

    def excess(self, rows: np.ndarray) -> Floats:
        """For a few rows."""
        found = self.length_excess(self.lengths(rows))
        found = np.maximum(found, self.cell_excess(rows).max(axis=1))
        return np.where(np.isnan(found), np.inf, found)

    @np.errstate(all="ignore")
    def block_excess(self, blocks: Sequence[Block]) -> Floats:
        """Of each block's mean, and of a row of its root-mean-square length."""
        means, deviations = (np.array([b.cells[k] for b in blocks]) for k in (MEAN, DEVIATION))
        squares = ((means - self.mean) * self.frame[1]) ** 2 + (deviations * self.frame[1]) ** 2
        lengths = np.sqrt(squares.sum(axis=1))
        return np.maximum(self.length_excess(lengths), self.cell_excess(means).max(axis=1))

    @np.errstate(all="ignore")
    def admits(self, blocks: Sequence[Block]) -> np.ndarray:
        """Whether each could be a batch from the same source."""
        cells = np.stack([block.cells for block in blocks], axis=1)
        sizes = np.array([[block.size] for block in blocks])
        # With the larger deviation, no one row can make a batch look moved.
        deviation = np.maximum(cells[DEVIATION], self.deviation)
        common, own = self._wander
        # Part of a wandering batch wanders at most as much as this says.
        stretch = np.maximum(self.block.weight / self.block.chance / sizes, 1)
        wander = np.maximum(common, own * np.fmax(self.deviation / deviation, 0) ** 2) * stretch
        noise = 1 / sizes + 1 / self.block.size + np.minimum(wander, np.maximum(own, 1))
        squares = np.fmax(((cells[MEAN] - self.mean) / deviation) ** 2 / noise, 0)
        moved = self._moved(squares)

        gain = self.frame[1] * self.varies
        reach = np.maximum(cells[HIGH] - cells[MEAN], cells[MEAN] - cells[LOW]) * gain
        extreme = np.minimum(_EXTREME_ROWS / sizes, _EXTREME_SHARE)
        bulk = ((cells[DEVIATION] * gain) ** 2 - extreme * reach**2).clip(0)
        steady = bulk.sum(axis=1) <= self._most_variance
        steady &= self.block_excess(blocks) <= [_BENEFIT_OF_DOUBT**b.kept for b in blocks]
        return ~moved & steady & (self.cell_excess(cells[LOW:]).max(axis=(0, 2)) <= _ABSURD)

    @np.errstate(all="ignore")
    def admits_sifted(self, block: Block) -> bool:
        """`admits`, for rows that have passed the fence. Most pass with no allowance at all."""
        offsets = (block.cells[MEAN] - self.mean) / self.deviation
        squares = np.fmax(offsets**2, 0) / (1 / block.size + 1 / self.block.size)
        steady = np.sum((block.cells[DEVIATION] * self.frame[1]) ** 2) <= self._most_variance
        return bool((steady and not self._moved(squares)) or self.admits([block])[0])

    def _moved(self, squares: Floats) -> np.ndarray:
        """From squared offsets in standard errors: one column is far off, or many are a little."""
        columns = max(int(self.varies.sum()), 1)
        # At worst the columns share one direction, with 1 / sqrt(freedom) of their variance.
        together = squares.sum(axis=-1) > columns * (1 + _SURPRISE / math.sqrt(self.freedom))
        return together | (squares.max(axis=-1) > _SURPRISE + 2 * math.log(2 * columns))

    @property
    def drifts(self) -> bool:
        """Whether much of the variance, on average, lies between the batches."""
        return self._wander[0] > _DRIFTING

    @cached_property
    def _wander(self) -> tuple[float, Floats]:
        """The variance between batches that chance does not explain, over the rows' variance.

        For the columns on average, and for each.
        """
        block = self.block
        if (others := 1 - 1 / block.batches) < 1e-9 or not self.varies.any():
            return 0.0, np.zeros(len(self.mean))
        shares = np.fmax(block.cells[WANDER] / self.deviation, 0) ** 2
        shares = (shares - block.chance / block.weight + 1 / block.size) / others
        return max(float(shares[self.varies].mean()), 0), shares.clip(0) * self.varies
