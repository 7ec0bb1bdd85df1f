"""From a batch to the block of its ordinary rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.chunks import Frame
from robustcore._mean import core
from robustcore._mean.powers import power_sums
from robustcore._running.blocks import DEVIATION, HIGH, LOW, MEAN, Block, pooled
from robustcore._running.past import Past

# The zones just within and just beyond the fence, by excess.
_EDGE, _NEAR = 0.7, 3.0
# The second zone is nearly seven times as wide, so no tail gives it more rows than that.
_CROWD_RATIO, _CROWD_ROWS, _CROWD_ROWS_PER_COLUMN = 7, 2, 0.1
# The rows that pass widen the fence for the rest of their batch, up to this many times.
_WIDENINGS = 4
# A batch that has no past to go by starts from a fit of this many of its rows.
_FITTED_ROWS = 128
_WEIGHED, _CERTIFIED = core.Options(weigh_rows=True), core.Options(certify=True)


class Sifted(NamedTuple):
    #: None if no row passed.
    block: Block | None
    #: Over 1 for a row that is left out. Exact only from the edge zone on.
    excess: Floats


@dataclass(slots=True)
class Crowd:
    """A tail thins out across the fence. A foreign group gets denser, and must not move it."""

    edge: float = 0.0
    near: float = 0.0

    def add(self, excess: Floats) -> None:
        if len(excess := excess[excess > _EDGE]):
            self.edge += int(np.count_nonzero(excess <= 1))
            self.near += int(np.count_nonzero((excess > 1) & (excess <= _NEAR)))

    def presses(self, past: Past) -> bool:
        by_chance = _CROWD_ROWS + _CROWD_ROWS_PER_COLUMN * len(past.mean)
        return self.near > _CROWD_RATIO * self.edge + by_chance


def sift(past: Past, rows: np.ndarray, weights: Floats, crowd: Crowd) -> Sifted:
    """By the fence of `past`. It adds the rows to `crowd`."""
    block, excess = _screened(past, rows, weights)
    crowd.add(excess)
    if block is None:
        return Sifted(None, excess)
    if crowd.presses(past):
        block.cells[LOW:] = block.cells[LOW:].clip(*past.block.cells[LOW:])
        block.longest = min(block.longest, past.block.longest)
        return Sifted(block, excess)
    for _ in range(_WIDENINGS):
        out = np.flatnonzero(excess > 1)
        if not len(out) or 2 * len(out) >= len(rows) or excess[out].min() > _NEAR**_WIDENINGS:
            break
        wider = Past(pooled([past.block, block]))
        if wider.excess(rows[out]).min() > 1:
            break
        found, again = _screened(wider, rows, weights)
        block, excess = (block, excess) if found is None else (found, again)
    return Sifted(block, excess)


def sift_alone(rows: np.ndarray, weights: Floats) -> Sifted:
    """The estimator finds the body of the batch, and whatever passes that body's fence stays."""
    finite = np.isfinite(rows).all(axis=1)
    if not (usable := weights * finite).any():
        return Sifted(None, np.full(len(rows), np.inf))
    marks = (np.arange(_FITTED_ROWS) + 0.5) / _FITTED_ROWS * usable.sum()
    chosen, counts = np.unique(np.searchsorted(usable.cumsum(), marks), return_counts=True)
    sample = rows[chosen]
    votes = None if np.ptp(usable[finite]) == 0 else counts / counts.max()
    kept, mended = fitted(sample, votes)
    block, excess = sift(Past(whole(mended[kept])), rows, weights, Crowd())
    if block is not None:
        past = Past(block)
        block.longest = _longest(past, past.lengths(rows), excess <= 1)
    return Sifted(block, excess)


def fitted(rows: np.ndarray, weights: Floats | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the finite `rows`, never empty, and the rows with the mean in their wild cells."""
    fields = core.call(rows, _WEIGHED, 1, weights)[1]
    assert fields is not None
    final = fields["weights"] * (1 if weights is None else weights)
    mean, deviation = Block.of_rows(rows[final > 0], final[final > 0]).cells[:2]
    # A mean that these weights do not give has lost single cells, which only a dearer fit tells.
    if (np.abs(fields["mean"] / 2 - mean / 2) > 1e-4 * deviation + 1e-7 * np.abs(mean)).any():
        fields = core.call(rows, _CERTIFIED, 1, weights)[1] or fields
    mended = np.where(fields["cells"], fields["mean"], rows) if "cells" in fields else rows
    return fields["weights"] >= min(0.5, fields["weights"].max()), mended


def whole(rows: np.ndarray, weights: Floats | None = None) -> Block:
    """The block of rows that are all taken as they are. Those with weight must be finite."""
    weights = np.ones(len(rows)) if weights is None else weights
    inside = weights > 0
    sample = np.flatnonzero(inside)[:_FITTED_ROWS]
    block = Block.of_rows(rows[sample], weights[sample])
    if inside[sample[-1] + 1 :].any():
        frame = Past(block).frame
        block = _from_sums(power_sums(rows, frame, weights, 1), frame, rows, weights, inside)
    past = Past(block)
    block.longest = _longest(past, past.lengths(rows), inside)
    return block


@np.errstate(all="ignore")
def is_moved_by_minority(past: Past, block: Block, rows: np.ndarray) -> bool:
    """Whether the median row lies nearer to the past than to the mean of its batch."""
    offset = (block.cells[MEAN] - past.mean) * past.frame[1]
    z = (rows - past.mean) * past.frame[1]
    # Each row is placed along the offset of the others.
    along = np.einsum("ij,j->i", z, offset) - np.einsum("ij,ij->i", z, z) / len(rows)
    return bool(np.median(along) < along.mean() / 2)


def _longest(past: Past, lengths: Floats, inside: np.ndarray) -> float:
    return max(float(lengths.max(where=inside, initial=0)) / past.usual_length, 1.0)


@np.errstate(all="ignore")
def _screened(past: Past, rows: np.ndarray, weights: Floats) -> Sifted:
    """Two passes, or three if a cell is out of bounds in a row of ordinary length."""
    lengths = past.lengths(rows)
    excess = np.where(lengths < np.inf, past.length_excess(lengths), np.inf)
    if not (passed := weights * (excess <= 1)).any():
        return Sifted(None, excess)
    gain, sums = past.frame[1], power_sums(rows, past.frame, passed, 1)
    edgy = (-sums[4] > _EDGE * gain * past.fence[0]) | (sums[5] > _EDGE * gain * past.fence[1])
    if len(columns := np.flatnonzero(edgy)):
        excess = np.fmax(excess, past.cell_excess(rows[:, columns], columns).max(axis=1))
        if passed[excess > 1].any():
            if not (passed := weights * (excess <= 1)).any():
                return Sifted(None, excess)
            sums = power_sums(rows, past.frame, passed, 1)
    block = _from_sums(sums, past.frame, rows, passed, excess <= 1)
    block.longest = _longest(past, lengths, excess <= 1)
    return Sifted(block, excess)


@np.errstate(all="ignore")
def _from_sums(
    sums: Floats, frame: Frame, rows: np.ndarray, weights: Floats, inside: np.ndarray
) -> Block:
    (centre, gain), cells = frame, np.zeros((5, rows.shape[1]))
    block = Block.of_batch(cells, int(np.count_nonzero(inside)), weights)
    shift, varies = sums[0] / block.weight, sums[4] < sums[5]
    # A constant is copied, since rounding would make it vary from block to block.
    cells[LOW:] = np.where(varies, centre + sums[4:] / gain, rows[weights.argmax()])
    cells[MEAN] = (centre + shift / gain).clip(cells[LOW], cells[HIGH])
    cells[DEVIATION] = np.sqrt((sums[1] / block.weight - shift**2).clip(0)) / gain * varies
    return block
