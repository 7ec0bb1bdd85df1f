"""The rule that scores a row, old or new. docs/scores.md describes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.libraries import is_sparse
from robustcore._scores.rows import SparseRows, dense_part, finite_rows, products, project
from robustcore._scores.shape import Shape
from robustcore._stored import Stored

#: Gaussian rows hardly ever score more, and a row that lies with a removed group never less.
FENCE = 5.0
#: The score of a finite row that is too far out to measure.
HIGHEST = 1e30

# The landmarks are a sample of the kept rows, of about this many cells, within these limits.
_SAMPLE_CELLS, _SAMPLE_ROWS = 1 << 22, (32, 1024)
# A row's distances to the nearest landmarks: to this many, which sees that it has no company;
_FEW = 3
# to this share, which is short in a clump; and to this share, which is more than a clump holds.
_CLUMP, _BULK = 0.025, 0.25
# The ratio of the last two stops at one over this, so that copies do not give infinity.
_TIGHTEST = 0.05
# Sorting is the main cost, so landmarks form at most this many teams, and a team's nearest counts.
_TEAMS = 256
# No spread counts as less than this share of a distance, or than this for the log of that ratio,
# which in many dimensions is so steady that the table's own clusters would all look like clumps.
_LEAST_SPREAD, _LEAST_CROWDING = 0.01, 0.08
# A spread runs from the median to this quantile, which for a Gaussian is one deviation. Crowding
# stops at the quartile and is scaled up, so that a clump does not set its own yardstick.
_UPPER, _QUARTILE = 0.84, 0.6745
# In few dimensions neighbours are so close that every tail would look lonely, so the spread of
# that distance is at least this share of the spread of the distance to the bulk.
_LONELY_SPREAD = 0.3
# Tests are kept for the largest groups, each learnt from some of its rows.
_MOST_GROUPS, _GROUP_ROWS = 8, (3, 256)


@dataclass(frozen=True, eq=False)
class _GroupTest(Stored, kind="ScoreGroupTest"):
    """The half-space beyond which a removed group lies, or the ball that holds a tight one."""

    direction: Floats
    ball: bool
    usual: float
    threshold: float

    def depth(self, along: Floats, squares: Floats) -> Floats:
        """0 for a typical kept row, and 1 at the group's edge."""
        value = _closeness(self.direction, along, squares) if self.ball else along
        return (value - self.usual) / (self.threshold - self.usual)


class Rule(Stored, kind="ScoreRule"):
    """What is usual among the kept rows, and where the removed groups lie."""

    def __init__(
        self,
        rows: Any,
        kept: Floats,
        groups: Sequence[np.ndarray],
        seed: int,
        threads: int,
        holes: bool = False,
    ) -> None:
        """Learn from `rows_of(X)`. `kept` is each row's claim to a place in the sample.

        With `holes`, a NaN in a new row stands for the column's centre.
        """
        self.holes = holes
        rng = np.random.default_rng(seed)
        width = 1 if isinstance(rows, SparseRows) else rows.d
        size = int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))
        sample = rows.take(draw(kept, size, rng))
        self.shape, tame = Shape.learn(sample, threads)
        sample = sample[tame]
        along, squares = self._project(sample, self.shape.axes, threads)
        self.columns, cells = dense_part(sample)
        offsets = (cells - self.shape.centre[self.columns]) * self.shape.gain[self.columns]
        self.landmarks, self.landmark_squares = offsets.astype(np.float32), squares

        measures = self._measures(sample, along, squares)
        self.usual, quartile, upper = np.quantile(measures, [0.5, 0.75, _UPPER], axis=1)[..., None]
        # The sample lies closer to its own shape than new rows do, by about this share.
        least = _LEAST_SPREAD + (along.shape[1] < rows.d) * (along.shape[1] + 1) / len(along)
        radius = np.sqrt(squares.mean()) or 1.0
        far, lonely, remote, _ = (upper - self.usual).ravel()
        remote = max(remote, least * radius)
        self.spreads = np.c_[
            [
                max(far, least * max(self.usual[0, 0], 1)),
                max(lonely, least * radius, _LONELY_SPREAD * remote),
                remote,
                max((quartile - self.usual)[3, 0] / _QUARTILE, _LEAST_CROWDING),
            ]
        ]

        self.groups: list[_GroupTest] = []
        for group in sorted(groups, key=len, reverse=True)[:_MOST_GROUPS]:
            if len(group) >= _GROUP_ROWS[0]:
                members = rows.take(rng.permutation(group)[: min(_GROUP_ROWS[1], size)])
                odds = len(group) / np.count_nonzero(kept)
                self.groups += self._tests_for(members, sample, odds, threads)

    def scores(self, block: Any, threads: int) -> Floats:
        oddness, depth = self.parts(block, threads).T
        return np.where(depth > 1, np.maximum(oddness, FENCE + np.log(depth.clip(1))), oddness)

    def parts(self, block: Any, threads: int) -> Floats:
        """Two columns: the score that the kept rows alone give, and the depth in any group."""
        if self.holes and not is_sparse(block):
            block = np.where(np.isnan(block), self.shape.centre, block)
        count = len(self.shape.axes)
        directions = np.vstack([self.shape.axes, *(test.direction for test in self.groups)])
        with np.errstate(over="ignore", invalid="ignore"):
            along, squares = self._project(block, directions, threads)
            measures = self._measures(block, along[:, :count], squares)
            far, lonely, remote, crowded = (measures - self.usual) / self.spreads
            # A clump is suspect as far as it lies away from the bulk. Dense centres are natural.
            oddness = np.max([far, lonely, remote + np.maximum(crowded - 1, 0)], axis=0)
            depth = np.zeros(len(squares))
            for test, line in zip(self.groups, along.T[count:], strict=True):
                depth = np.fmax(depth, test.depth(line, squares))
        if len(lost := np.flatnonzero(~(oddness < HIGHEST))):
            oddness[lost], depth[lost] = np.where(finite_rows(block[lost]), HIGHEST, np.inf), 0
        return np.column_stack([oddness, depth])

    def _project(self, block: Any, directions: Floats, threads: int) -> tuple[Floats, Floats]:
        return project(block, self.shape.centre, self.shape.gain, directions, threads)

    def _measures(self, block: Any, along: Floats, squares: Floats) -> Floats:
        """Four lines: how far, how lonely, how remote from the bulk and how crowded rows are."""
        lonely, clump, remote = self._distances(block, squares)
        crowded = -np.log(_TIGHTEST + clump / np.maximum(remote, np.finfo(np.float32).tiny))
        far = np.sqrt(self.shape.squared_distances(along, squares))
        return np.array([far, lonely, remote, crowded])

    def _distances(self, block: Any, squares: Floats) -> Floats:
        """Three lines: the distances to the few, the clump and the bulk of nearest landmarks."""
        size = -(-len(self.landmarks) // _TEAMS)
        teams = len(self.landmarks) // size
        near = products(block, self.shape.centre, self.shape.gain, self.columns, self.landmarks)
        near -= (self.landmark_squares / 2).astype(near.dtype)
        near = near[:, : size * teams].reshape(-1, size, teams).max(axis=1)
        gaps = (squares.astype(near.dtype)[:, None] - 2 * near).astype(np.float32, copy=False)
        gaps.sort(axis=1)
        few = min(_FEW - 1, teams // 2)
        # A distance that reaches a share p of the landmarks reaches 1 - (1 - p)^size of the teams.
        shares = (max(few, round(teams * (1 - (1 - p) ** size))) for p in (_CLUMP, _BULK))
        return np.sqrt(np.maximum(gaps[:, [few, *shares]].T, 0, dtype=np.float64))

    def _tests_for(
        self, members: Any, kept: Any, odds: float, threads: int
    ) -> Iterator[_GroupTest]:
        """The test that best tells a group from the kept rows, unless it is mostly wrong."""
        shape, size = self.shape, members.shape[0]
        with np.errstate(over="ignore", invalid="ignore"):
            along, squares = self._project(members, shape.axes, threads)
        if not squares.max() < HIGHEST:
            return
        columns, cells = dense_part(members)
        offset = -shape.centre * shape.gain
        offset[columns] = ((cells - shape.centre[columns]) * shape.gain[columns]).mean(axis=0)
        directions = np.array([shape.solve(offset), offset])
        inside, _ = self._project(members, directions, threads)
        outside, kept_squares = self._project(kept, directions, threads)
        # Each member is placed by the mean of the others, as a new row would be.
        own = np.column_stack([shape.squared_distances(along, squares), squares])
        inside = (size * inside - own) / (size - 1)
        inside[:, 1] = _closeness(offset, inside[:, 1], squares)
        outside[:, 1] = _closeness(offset, outside[:, 1], kept_squares)

        best, fewest = None, 0.5
        for ball, direction in enumerate(directions):
            threshold, errors = _best_cut(inside[:, ball], outside[:, ball], odds)
            usual = float(np.median(outside[:, ball]))
            if errors < fewest and threshold > usual:
                # A half-space also holds rows beyond the group, so a ball must do much better.
                best, fewest = _GroupTest(direction, bool(ball), usual, threshold), errors / 2
        if best:
            yield best


def draw(claims: Floats, size: int, rng: "np.random.Generator") -> np.ndarray:
    """Up to `size` rows in random order, without repeats, with chances that follow `claims`."""
    rows = np.flatnonzero(claims)
    claims = claims[rows]
    if claims.min() == claims.max():
        return rows[rng.choice(len(rows), min(size, len(rows)), replace=False)]
    # Efraimidis and Spirakis (2006).
    keys = np.log(rng.standard_exponential(len(rows))) - np.log(claims)
    first = np.argpartition(keys, min(size, len(rows)) - 1)[:size]
    return rows[first[np.argsort(keys[first], kind="stable")]]


def _closeness(centre: Floats, along: Floats, squares: Floats) -> Floats:
    return -np.sqrt(np.maximum(squares - 2 * along + centre @ centre, 0))


def _best_cut(above: Floats, below: Floats, odds: float) -> tuple[float, float]:
    """The threshold with the fewest rows on their wrong side, and those per row of the group."""
    values = np.unique(np.r_[above, below])
    cuts = np.r_[(values[1:] + values[:-1]) / 2, values[-1]]
    missed = np.searchsorted(np.sort(above), cuts, "right") / len(above)
    caught = 1 - np.searchsorted(np.sort(below), cuts, "right") / len(below)
    errors = missed + caught / odds
    return float(cuts[errors.argmin()]), float(errors.min())
