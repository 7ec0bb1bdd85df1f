"""What the labels of a row's nearest neighbours say about its own."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from robustcore._common.checks import Floats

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


def neighbour_classes(
    rows: Floats, member: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """The classes of each row's nearest other rows, which must be centred and of moderate size."""
    size = min(len(rows), max(_SAMPLE, _SAMPLE_PER_CLASS * (member.max() + 1)))
    # In random order, so that ties do not favour the class that comes first.
    sample = rng.permutation(len(rows))[:size]
    pool = rows[sample]
    half_squares, count = (pool**2).sum(axis=1) / 2, min(NEIGHBOURS, size - 1)
    votes = np.empty((len(rows), count), dtype=np.intp)
    blocks = 1 + len(rows) * size // _DISTANCES_AT_ONCE
    for block in np.array_split(np.arange(len(rows)), blocks):
        distances = half_squares - rows[block] @ pool.T
        distances[block[:, None] == sample] = np.inf
        votes[block] = member[sample[np.argpartition(distances, count - 1)[:, :count]]]
    return votes


def outvoted(votes: NDArray[np.intp], own: int, white: Floats, means: Floats) -> NDArray[np.bool_]:
    """The rows of class `own` that both neighbours and means give to one other class.

    `white` holds the rows and `means` the class means, both whitened and relative to that class.
    """
    if len(votes) <= 2 * NEIGHBOURS or np.median((votes != own).mean(axis=1)) > _COHESIVE:
        return np.zeros(len(votes), dtype=bool)
    winner, count = stats.mode(votes, axis=1)
    friendless = (votes == own).sum(axis=1) <= 1
    crossed = (white * means[winner]).sum(axis=1) > _CROSSED * (means[winner] ** 2).sum(axis=1)
    return friendless & crossed & (count >= _OUTVOTED * NEIGHBOURS)
