"""Summaries of rows, which is all that a running mean remembers of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustcore._common.checks import Floats

#: The rows of `Block.cells`. The wander is the part of the deviation that lies between batches.
MEAN, DEVIATION, WANDER, LOW, HIGH = range(5)


@dataclass(slots=True)
class Block:
    """One batch, or several that have been pooled. `cells` is never written to."""

    cells: Floats
    rows: float
    #: The sums of the rows' weights, and of their squares.
    weight: float
    squares: float
    #: The sum of the batches' squared weights, which tells how many there are in effect.
    lumps: float
    #: The sum of each batch's weight over its `size`: the wander of independent rows.
    chance: float
    #: The longest row's distance from the mean, over the usual distance.
    longest: float = 1.0
    kept: bool = True
    #: It summarises `reference`, and so judges and votes but is not averaged in.
    trusted: bool = False

    @classmethod
    def of_batch(cls, cells: Floats, rows: int, weights: Floats) -> "Block":
        weight, squares = float(weights.sum()), float(np.einsum("i,i->", weights, weights))
        return cls(cells, rows, weight, squares, weight**2, squares / weight)

    @classmethod
    def of_rows(cls, rows: np.ndarray, weights: Floats) -> "Block":
        """For a few finite rows, of any magnitude."""
        cells = np.zeros((5, rows.shape[1]))
        cells[LOW], cells[HIGH] = rows.min(axis=0), rows.max(axis=0)
        unit = _unit(cells)
        offsets, shares = rows / unit - cells[LOW] / unit, weights / weights.sum()
        shift = np.einsum("i,ij->j", shares, offsets)
        offsets -= shift
        cells[MEAN] = cells[LOW] + shift * unit
        cells[DEVIATION] = unit * np.sqrt(np.einsum("i,ij,ij->j", shares, offsets, offsets))
        return cls.of_batch(cells, len(rows), weights)

    @property
    def size(self) -> float:
        """The number of equally weighted rows that would give as good a mean."""
        return self.weight**2 / self.squares

    @property
    def batches(self) -> float:
        return self.weight**2 / self.lumps

    def age(self, factor: float) -> None:
        self.weight *= factor
        self.chance *= factor
        self.squares *= factor**2
        self.lumps *= factor**2


def pooled(blocks: Sequence[Block]) -> Block:
    """The summary of all their rows, with the first one's verdict."""
    if len(blocks) == 1:
        return replace(blocks[0])
    parts = np.stack([block.cells for block in blocks], axis=1)
    figures = np.array([(b.rows, b.weight, b.squares, b.lumps, b.chance) for b in blocks])
    shares, cells = figures[:, 1] / figures[:, 1].sum(), np.empty_like(blocks[0].cells)
    cells[LOW], cells[HIGH] = parts[LOW].min(axis=0), parts[HIGH].max(axis=0)
    unit, scaled = _unit(cells), parts[:LOW]
    scaled /= unit
    scaled[MEAN] -= cells[LOW] / unit
    shift = np.einsum("i,ij->j", shares, scaled[MEAN])
    scaled[MEAN] -= shift
    variances = np.einsum("i,kij,kij->kj", shares, scaled, scaled)
    cells[MEAN] = cells[LOW] + shift * unit
    cells[DEVIATION:LOW] = unit * np.sqrt(variances[MEAN] + variances[DEVIATION:])
    longest = max(block.longest for block in blocks)
    return Block(cells, *figures.sum(axis=0).tolist(), longest, blocks[0].kept)  # type: ignore[call-arg, misc]


def _unit(cells: Floats) -> Floats:
    """A power of two near the largest cell: no square overflows in it, and nothing is rounded."""
    return np.ldexp(0.5, np.frexp(np.maximum(-cells[LOW], cells[HIGH]))[1])
