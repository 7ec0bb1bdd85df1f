"""An upper bound on depth: the emptiest halfspace that a search finds."""

import numpy as np
from numpy.typing import NDArray

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._common.distance import lengths
from robustcore.depth._batches import in_batches
from robustcore.depth._frame import Cloud, lower_median

# The second round judges which rows are far by a metric that already knows the data's shape.
_WHITENING_ROUNDS = 2
# Rows beyond this multiple of the median distance are pulled in to it before whitening.
_FAR = 1.5
# Directions projected at once, which bounds memory.
_BATCH = 32


class Whitening:
    """An affine map that makes the bulk of the rows round, whatever the outliers do.

    Any affine map keeps the bound valid. A good one makes all directions worth trying.
    """

    def __init__(self, rows: Cloud) -> None:
        self.centre = lower_median(rows.values)
        offsets, slack = rows.values - self.centre, rows.slack
        maps = []
        for _ in range(_WHITENING_ROUNDS):
            distances = lengths(offsets)
            far = _FAR * np.median(distances[distances > 0])
            weights = far / np.maximum(distances, far)
            # A weighted mean lies in the rows' subspace, as a median of each column may not.
            self.centre = weights / weights.sum() @ rows.values
            offsets = offsets - weights / weights.sum() @ offsets
            pull = (weights / far)[:, None]
            _, spreads, axes = np.linalg.svd(offsets * pull, full_matrices=False)
            rank = max(1, int(np.count_nonzero(spreads > np.linalg.norm(slack * pull))))
            # Only shrinking, so that the farthest rows cannot overflow.
            axes, shrink = axes[:rank], spreads[rank - 1] / spreads[:rank]
            maps.append((axes, shrink))
            forward = axes.T * shrink
            offsets, slack = offsets @ forward, slack @ np.abs(forward)
        self.span = maps[0][0]
        self._forward = np.linalg.multi_dot([axes.T * shrink for axes, shrink in maps])
        self._back = np.linalg.multi_dot([axes / shrink[:, None] for axes, shrink in maps[::-1]])

    @property
    def column_normals(self) -> Floats:
        return self._back.T

    def apply(self, points: Cloud) -> Cloud:
        offsets = points.values - self.centre
        slack = points.slack + np.spacing(np.abs(offsets))
        return Cloud(offsets @ self._forward, slack @ np.abs(self._forward))

    def undo(self, values: Floats) -> Floats:
        return self.centre + values @ self._back


def approximate_counts(
    points: Cloud, rows: Cloud, n_directions: int, n_refinements: int, seed: int, n_threads: int
) -> NDArray[np.int64]:
    """For each point, the rows in the emptiest closed halfspace through it that was found."""
    rng = np.random.default_rng(seed)
    turn_seed = int(rng.integers(2**63))
    whitening = Whitening(rows)
    counts = _counts_off_span(points, rows, whitening)
    points, rows = whitening.apply(points), whitening.apply(rows)
    normals = first_normals(rows, whitening, n_directions, rng)
    # In many dimensions no random direction is near the best, but the way out from the centre is.
    starts = _best_of(normals, points.values, rows.values), outwards(points.values)

    def refined(batch: slice) -> NDArray[np.int64]:
        some, options = points.take(batch), (n_refinements, turn_seed, n_threads)
        found = [_robustcore.refine_directions(some, rows, s[batch], *options)[0] for s in starts]
        return np.minimum(*found)

    steps = len(rows.values) * (1 + 2 * n_refinements)
    return np.minimum(counts, in_batches(refined, len(counts), steps, n_threads))


def first_normals(
    rows: Cloud, whitening: Whitening, count: int, rng: np.random.Generator
) -> Floats:
    """`count` random unit normals, and up to as many each along rows and along columns of `X`.

    Skewed data is shallowest along its long tails, which random directions rarely come near.
    """
    random = rng.standard_normal((count, rows.values.shape[1]))
    tails = (a[rng.permutation(len(a))[:count]] for a in (rows.values, whitening.column_normals))
    return outwards(np.vstack([random, *tails]))


def outwards(values: Floats) -> Floats:
    """A unit vector along each row; any will do for a row of zeros."""
    values = np.where(values.any(axis=1, keepdims=True), values, 1.0)
    return values / lengths(values)[:, None]


def _best_of(normals: Floats, points: Floats, rows: Floats) -> Floats:
    """For each point, whichever of `normals` or their opposites has the fewest rows beyond it."""
    least = np.full(len(points), len(rows) + 1)
    chosen, signs = np.zeros(len(points), dtype=int), np.ones(len(points))
    for first in range(0, len(normals), _BATCH):
        batch = normals[first : first + _BATCH]
        lines = zip(np.sort(batch @ rows.T), batch @ points.T, strict=True)
        for index, (line, at) in enumerate(lines, first):
            above, below = len(rows) - line.searchsorted(at), line.searchsorted(at, "right")
            for sign, counts in ((1, above), (-1, below)):
                better = counts < least
                least[better], chosen[better], signs[better] = counts[better], index, sign
    return normals[chosen] * signs[:, None]


def _counts_off_span(points: Cloud, rows: Cloud, whitening: Whitening) -> NDArray[np.int64]:
    """The count along the part of each point that whitening discards, as no row has such a part."""
    counts = np.full(len(points.values), len(rows.values))
    offsets = points.values - whitening.centre
    rests = offsets - offsets @ whitening.span.T @ whitening.span
    suspects = np.flatnonzero(lengths(rests) > lengths(points.slack))
    for first in range(0, len(suspects), _BATCH):
        batch = suspects[first : first + _BATCH]
        normals = outwards(rests[batch])
        reach = normals @ rows.values.T + np.abs(normals) @ rows.slack.T
        start = normals * points.values[batch] - np.abs(normals) * points.slack[batch]
        counts[batch] = np.count_nonzero(reach >= start.sum(axis=1, keepdims=True), axis=1)
    return counts
