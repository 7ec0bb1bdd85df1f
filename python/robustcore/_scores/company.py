"""How much company a row has, judged against summaries of the kept rows and never a row itself."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._scores.rows import products
from robustcore._stored import Stored

#: People share fits, so nothing that a fit stores is the mean of fewer rows than this.
FEWEST_ROWS = 5
#: A spread runs from the median to this quantile, which for a Gaussian is one deviation.
UPPER = 0.84

# Summaries are kept in this many of their own leading directions, which sets the cost of a row.
_MOST_DIRECTIONS = 80
# A row's distances to the nearest summaries: to this share, which is short in a clump, and to this
# share, which is more than a clump holds.
_CLUMP, _BULK = 0.025, 0.2
# The nearest summary may hold the row itself, so its squared distance counts this many times, and
# the second nearest speaks if that is less.
_OWN = 1.5
# The ratio of clump to bulk stops at one over this, so that copies do not give infinity.
_TIGHTEST = 0.05
# The least spread of the log of that ratio, which in many dimensions is so steady that the table's
# own clusters would all look like clumps; and the spreads of it that are natural.
_LEAST_CROWDING, _NATURAL_CROWDING = 0.08, 1.25
# Crowding's spread stops at the quartile and is scaled up, so that a clump does not set it.
_QUARTILE = 0.6745
# In few dimensions neighbours are so close that every tail would look lonely, so the spread of
# that distance is at least this share of the spread of the distance to the bulk.
_LONELY_SPREAD = 0.3
# Among flags and counts most rows are equally far from the bulk, so the spread of that distance is
# at least this share of the spread of the distance from the centre.
_REMOTE_SPREAD = 0.5
# A row waits for its turn again once its free neighbours are this much farther than they were.
_SLACK = 1.1


@dataclass(frozen=True, eq=False)
class Company(Stored, kind="ScoreCompany"):
    """For each handful of neighbouring rows, their mean offset and their mean squared length.

    These two give a new row's mean squared distance to the handful. The mean offsets are about
    ``points @ basis``.
    """

    basis: np.ndarray
    points: np.ndarray
    squares: Floats
    usual: Floats
    spreads: Floats

    @classmethod
    def learn(cls, offsets: np.ndarray, squares: Floats, least_spread: float, threads: int) -> Self:
        """From standardised rows. No spread counts as less than that share of their radius."""
        offsets = np.ascontiguousarray(offsets, np.float32)
        frame = np.zeros(offsets.shape[1]), np.ones(offsets.shape[1])
        gram = _robustcore.chunk_gram(offsets, frame, threads)
        handfuls = _handfuls(
            (gram.diagonal()[:, None] + gram.diagonal() - 2 * gram).astype(np.float32)
        )
        points, basis = _factors(np.array([offsets[rows].mean(axis=0) for rows in handfuls]))
        point_squares = np.array([squares[rows].mean() for rows in handfuls])

        measures = _measures(products(offsets, basis), squares, points, point_squares)
        usual, quartile, upper = np.quantile(measures, [0.5, 0.75, UPPER], axis=1)
        least = least_spread * (np.sqrt(squares.mean()) or 1.0)
        radii = np.diff(np.quantile(np.sqrt(squares), [0.5, UPPER])).item()
        remote = max(upper[1] - usual[1], least, _REMOTE_SPREAD * radii)
        lonely = max(upper[0] - usual[0], least, _LONELY_SPREAD * remote)
        crowded = max((quartile[2] - usual[2]) / _QUARTILE, _LEAST_CROWDING)
        return cls(basis, points, point_squares, usual[:, None], np.c_[[lonely, remote, crowded]])

    def oddness(self, along: Floats, squares: Floats) -> Floats:
        """From the rows' products with `basis`, and their squared lengths."""
        measures = _measures(along, squares, self.points, self.squares)
        lonely, remote, crowded = (measures - self.usual) / self.spreads
        # A clump is suspect as far as it lies away from the bulk. Dense centres are natural.
        return np.maximum(lonely, remote + np.maximum(crowded - _NATURAL_CROWDING, 0))


def _factors(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two thin matrices whose product is as near to `means` as can be."""
    if means.shape[1] <= _MOST_DIRECTIONS:
        return means, np.eye(means.shape[1], dtype=np.float32)
    gram = products(means, means).astype(np.float64)
    points = np.linalg.eigh(gram)[1][:, -_MOST_DIRECTIONS:].astype(np.float32)
    return points, products(points.T, means.T)


def _measures(along: Floats, squares: Floats, points: np.ndarray, point_squares: Floats) -> Floats:
    """Three lines: how lonely, how remote from the bulk and how crowded the rows are."""
    count = len(point_squares)
    half_gaps = products(along, points)
    np.subtract((point_squares / 2).astype(np.float32), half_gaps, out=half_gaps)
    half_gaps.sort(axis=1)
    second = min(1, count - 1)
    ranks = [0, second, int(_CLUMP * count), max(second, round(_BULK * count))]
    nearest, following, clump, bulk = np.maximum(2 * half_gaps[:, ranks].T + squares, 0)
    lonely = np.minimum(following, _OWN * nearest)
    lonely, clump, remote = np.sqrt([lonely, clump if ranks[2] else lonely, bulk])
    crowded = -np.log(_TIGHTEST + clump / np.maximum(remote, np.finfo(np.float32).tiny))
    return np.array([lonely, remote, crowded])


def _handfuls(gaps: np.ndarray) -> list[np.ndarray]:
    """Split rows into handfuls of neighbours, given their squared distances.

    The tightest are formed first, so strays are left to each other and blur no cluster. Every row
    is in exactly one, or a difference of two stored means could give it away.
    """
    n, last = len(gaps), FEWEST_ROWS - 1
    if n < 2 * FEWEST_ROWS:
        return [np.arange(n)]
    np.maximum(gaps, 0, out=gaps)
    np.fill_diagonal(gaps, -1)
    queue = sorted(zip(np.partition(gaps, last)[:, last].tolist(), range(n), strict=True))
    taken = np.zeros(n, np.float32)  # infinite for a row that has its handful
    found: list[np.ndarray] = []
    while len(found) < n // FEWEST_ROWS - 1:
        expected, row = heapq.heappop(queue)
        if taken[row]:
            continue
        free = gaps[row] + taken
        rows = free.argpartition(last)[:FEWEST_ROWS]
        if (reach := float(free[rows[last]])) > _SLACK * expected:
            heapq.heappush(queue, (reach, row))
        else:
            taken[rows] = np.inf
            found.append(rows)
    return [*found, np.flatnonzero(taken == 0)]
