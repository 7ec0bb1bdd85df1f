"""What the labels of a row's nearest neighbours say about its own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from robustcore._common.checks import Floats, Mask
from robustcore._groups.metric import squared_lengths

NEIGHBOURS = 10
# Neighbours come from a sample of this many rows, or of so many a class if that is more.
_SAMPLE, _SAMPLE_PER_CLASS = 8192, 4 * NEIGHBOURS
_DISTANCES_AT_ONCE = 1 << 22
# The share of the neighbours that must name one other class, to overrule a label.
_OUTVOTED = 0.7
# The row must also lie this far along the way from its class's mean to that class's.
_CROSSED = 2 / 3
# Neighbours can overrule labels only in a class whose median row has at most this dissent.
_COHESIVE = 0.3
# Votes are chosen among this many nearest rows. One that is nearer than this share of the way to
# the last of them is a near-copy, if it has the same label.
_NEAREST, _COPY = 3 * NEIGHBOURS, 0.2
# So many near-copies are no accident, unless over this share of all rows have them.
_FEWEST_COPIES, _USUAL_COPIES = 2, 0.1


class Votes(NamedTuple):
    """The classes of each row's neighbours, and which rows are oddly close to others."""

    classes: NDArray[np.intp]
    copied: Mask


def neighbour_classes(rows: Floats, member: NDArray[np.intp], rng: np.random.Generator) -> Votes:
    """Near-copies are one witness, and none for each other. `rows` are centred and of fair size."""
    nearest, close = _nearest(rows, max(_SAMPLE, _SAMPLE_PER_CLASS * (member.max() + 1)), rng)
    copies = close & (member[nearest] == member[:, None])
    repeats = (copies & (nearest < np.arange(len(rows))[:, None])).any(axis=1)
    heard = np.argsort(copies | repeats[nearest], axis=1, kind="stable")[:, :NEIGHBOURS]
    copied = copies.sum(axis=1) >= _FEWEST_COPIES
    classes = member[np.take_along_axis(nearest, heard, axis=1)]
    return Votes(classes, copied & (copied.mean() <= _USUAL_COPIES))


def _nearest(rows: Floats, size: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], Mask]:
    """Each row's nearest others in a sample, in order, and which of them are very close."""
    # In random order, so that ties do not favour the class that comes first.
    sample = rng.permutation(len(rows))[:size]
    pool, halves = rows[sample], squared_lengths(rows) / 2
    count = min(_NEAREST, len(sample) - 1)
    nearest, close = np.empty((len(rows), count), np.intp), np.empty((len(rows), count), bool)
    blocks = 1 + len(rows) * len(sample) // _DISTANCES_AT_ONCE
    for block in np.array_split(np.arange(len(rows)), blocks):
        gaps = halves[sample] - rows[block] @ pool.T
        gaps[block[:, None] == sample] = np.inf
        first = np.argpartition(gaps, count - 1)[:, :count]
        gaps = np.take_along_axis(gaps, first, axis=1)
        order = np.argsort(gaps, axis=1, kind="stable")
        nearest[block] = sample[np.take_along_axis(first, order, axis=1)]
        squares = np.maximum(np.take_along_axis(gaps, order, axis=1) + halves[block, None], 0)
        close[block] = squares < _COPY**2 * squares[:, -1:]
    return nearest, close


def among_others(votes: NDArray[np.intp], own: int) -> Mask:
    """The rows of class `own` whose neighbours mostly carry other labels, where that is unusual."""
    dissent = (votes != own).mean(axis=1)
    return (dissent > 0.5) & (len(votes) > 2 * NEIGHBOURS and np.median(dissent) <= _COHESIVE)


def outvoted(votes: NDArray[np.intp], own: int, white: Floats, means: Floats) -> Mask:
    """The rows of class `own` that both neighbours and means give to one other class.

    `white` holds the rows and `means` the class means, both whitened and relative to that class.
    """
    winner, count = stats.mode(votes, axis=1)
    friendless = (votes == own).sum(axis=1) <= 1
    crossed = (white * means[winner]).sum(axis=1) > _CROSSED * (means[winner] ** 2).sum(axis=1)
    return among_others(votes, own) & friendless & crossed & (count >= _OUTVOTED * NEIGHBOURS)
