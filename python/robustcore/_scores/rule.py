"""The rule that scores a row, old or new. docs/scores.md describes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.libraries import is_sparse
from robustcore._scores.band import Band
from robustcore._scores.company import FEWEST_ROWS, UPPER, Company
from robustcore._scores.rows import SparseRows, dense_part, finite_rows, project, row_lengths
from robustcore._scores.shape import Shape
from robustcore._stored import Stored

#: Gaussian rows hardly ever score more, and a row that lies with a removed group never less.
FENCE = 5.0
#: The score of a finite row that is too far out to measure.
HIGHEST = 1e30

# The rule is learnt from a sample of the kept rows, of about this many cells, within these limits.
_SAMPLE_CELLS, _SAMPLE_ROWS = 1 << 22, (40, 1280)
# No spread counts as less than this share of a distance.
_LEAST_SPREAD = 0.01
# Tests are kept for the largest groups, each learnt from at most this many of its rows.
_MOST_GROUPS, _GROUP_ROWS = 8, 256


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

    shape: Shape

    def __init__(
        self,
        rows: Any,
        kept: Floats,
        groups: Sequence[np.ndarray],
        seed: int,
        threads: int,
        holes: bool = False,
        like: "Rule | None" = None,
    ) -> None:
        """Learn from `rows_of(X)`. `kept` is each row's claim to a place in the sample.

        With `holes`, a NaN in a new row stands for the column's centre. A rule that is `like`
        another has its number of axes and its least spread, so that their scores compare.
        """
        self.holes = holes
        rng = np.random.default_rng(seed)
        width = 1 if isinstance(rows, SparseRows) else rows.d
        size = int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))
        sample = rows.take(draw(kept, size, rng))
        self.shape, tame = Shape.learn(sample, threads, len(like.shape.axes) if like else None)
        sample, count = sample[tame], len(self.shape.axes)
        # The sample lies closer to its own shape than new rows do, by about this share.
        flattery = (count < rows.d) * (count + 1) / sample.shape[0]
        self.least_spread: float = like.least_spread if like else _LEAST_SPREAD + flattery
        self._learn_usual(sample, threads)

        self.groups: list[_GroupTest] = []
        for group in sorted(groups, key=len, reverse=True)[:_MOST_GROUPS]:
            if len(group) >= FEWEST_ROWS:
                members = rows.take(rng.permutation(group)[: min(_GROUP_ROWS, size)])
                self.groups += self._tests_for(members, sample, len(group) / np.count_nonzero(kept))

    def parts(self, block: Any) -> Floats:
        """Three columns: the scores for a row's place and for its length, and its depth in a group.

        `combined` makes one score of them.
        """
        mended = np.zeros(block.shape[0], dtype=bool)
        if self.holes and not is_sparse(block):
            missing = np.isnan(block)
            block, mended = np.where(missing, self.shape.centre, block), missing.any(axis=1)
        count = len(self.shape.axes)
        with np.errstate(over="ignore", invalid="ignore"):
            along, on_basis, squares = self._places(block)
            distances = np.sqrt(self.shape.squared_distances(along[:, :count], squares))
            place = np.maximum(
                (distances - self.usual_distance) / self.distance_spread,
                self.company.oddness(on_basis, squares),
            )
            length = np.where(mended, -np.inf, self._length_scores(block, squares))
            depth = np.zeros(len(squares))
            for test, line in zip(self.groups, along.T[count:], strict=True):
                depth = np.fmax(depth, test.depth(line, squares))
        if len(lost := np.flatnonzero(~(place < HIGHEST))):
            place[lost], depth[lost] = np.where(finite_rows(block[lost]), HIGHEST, np.inf), 0
        return np.column_stack([place, np.minimum(length, HIGHEST), depth])

    def scores(self, block: Any) -> Floats:
        return combined(self.parts(block))

    def _project(self, block: Any, directions: Floats) -> tuple[Floats, Floats]:
        return project(block, self.shape.centre, self.shape.gain, directions)

    def _places(self, block: Any) -> tuple[Floats, Floats, Floats]:
        """Along the axes and the groups' directions; on the summaries' basis; squared lengths."""
        shape, columns, basis = self.shape, self.columns, self.company.basis
        own = [shape.axes, *(test.direction for test in self.groups)]
        if basis.shape[1] == block.shape[1]:
            along, squares = self._project(block, np.vstack([*own, basis]))
            return along[:, : -len(basis)], along[:, -len(basis) :], squares
        along, squares = self._project(block, np.vstack(own))
        on_basis = project(block[:, columns], shape.centre[columns], shape.gain[columns], basis)[0]
        return along, on_basis, squares

    def _learn_usual(self, sample: Any, threads: int) -> None:
        shape, least, (n, d) = self.shape, self.least_spread, sample.shape
        along, squares = self._project(sample, shape.axes)
        distances = np.sqrt(shape.squared_distances(along, squares))
        self.usual_distance, upper = np.quantile(distances, [0.5, UPPER])
        self.distance_spread = max(upper - self.usual_distance, least * max(self.usual_distance, 1))
        with np.errstate(over="ignore"):
            self.radii = Band.learn(np.sqrt(squares), d)
            self.lengths = Band.learn(row_lengths(sample), d)

        # A summary of rows at the centre would be company for every row.
        central = np.zeros(n, dtype=bool)
        if self.radii is not None:
            central = self.radii.too_short(np.sqrt(squares)) > FENCE
        summarised = ~central | (np.count_nonzero(central) < FEWEST_ROWS)
        self.columns, cells = dense_part(sample[summarised])
        cells = (cells - shape.centre[self.columns]) * shape.gain[self.columns]
        self.company = Company.learn(cells, squares[summarised], least, threads)

    def _length_scores(self, block: Any, squares: Floats) -> Floats:
        found = [np.full(len(squares), -np.inf)]
        if self.radii is not None:
            found.append(self.radii.too_short(np.sqrt(squares)))
        if self.lengths is not None:
            lengths = row_lengths(block)
            found += [self.lengths.too_short(lengths), self.lengths.too_long(lengths)]
        return np.max(found, axis=0)

    def _tests_for(self, members: Any, kept: Any, odds: float) -> Iterator[_GroupTest]:
        """The test that best tells a group from the kept rows, unless it is mostly wrong."""
        shape, size = self.shape, members.shape[0]
        with np.errstate(over="ignore", invalid="ignore"):
            along, squares = self._project(members, shape.axes)
        if not squares.max() < HIGHEST:
            return
        columns, cells = dense_part(members)
        offset = -shape.centre * shape.gain
        offset[columns] = ((cells - shape.centre[columns]) * shape.gain[columns]).mean(axis=0)
        directions = np.array([shape.solve(offset), offset])
        inside, _ = self._project(members, directions)
        outside, kept_squares = self._project(kept, directions)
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


def combined(parts: Floats) -> Floats:
    """Each row's score, from what `Rule.parts` gives."""
    oddness, depth = np.maximum(parts[:, 0], parts[:, 1]), parts[:, 2]
    return np.where(depth > 1, np.maximum(oddness, FENCE + np.log(depth.clip(1))), oddness)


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
