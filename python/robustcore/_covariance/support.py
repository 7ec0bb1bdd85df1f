"""Which rows the covariance is taken from. The search runs on a sample, and its cuts on all."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats, Mask
from robustcore._covariance.candidates import GAP, gap
from robustcore._covariance.cloud import Cloud, nearest
from robustcore._covariance.core import tight_core
from robustcore._covariance.foreign import judge
from robustcore._covariance.model import ROWS_PER_COLUMN, row_blocks
from robustcore._covariance.space import Points, Space
from robustcore._groups.seeds import seen_by_mean
from robustcore._mean import fit_mean

_SAMPLE_ROWS, _FEWEST_ROWS = 8192, 2 * ROWS_PER_COLUMN


class Support(NamedTuple):
    """`factor` undoes the narrowing of a Gaussian by the cut of a tight core."""

    kept: Mask
    factor: float


def find_support(
    rows: np.ndarray, reference: Floats | None, share: float | None, seed: int, threads: int
) -> Support:
    """The rows that the mean keeps, less foreign groups; or with `share`, their tight core."""
    fit = fit_mean(rows, reference=reference, seed=seed, n_threads=threads)
    if fit.cells is not None:
        raise ValueError(
            "half of the rows of X or more hold a wild cell, so too few whole rows are left; "
            "fit_mean(X).cells marks those cells, to be filled in first"
        )
    kept, known = ~fit.outliers, seen_by_mean(fit)
    searched = kept.copy()
    for step in fit.steps:
        # The mean takes only the far side of such a group, and what it leaves has no valley.
        searched[step.rows] |= step.reason == "overlapping"
    del fit
    finite = np.concatenate([np.isfinite(rows[p]).all(axis=1) for p in row_blocks(*rows.shape)])
    if (n := np.count_nonzero(finite)) < 2:
        raise ValueError("a covariance needs 2 finite rows, but X has only 1 sample")
    if share == 1 or kept.sum() < 2:
        return Support(finite, 1.0)
    fewest = 2 if share is None else math.ceil(share * n)
    if kept.sum() < _FEWEST_ROWS:
        return Support(kept if kept.sum() >= fewest else finite, 1.0)

    rng = np.random.default_rng(seed)
    reference = rows[:0] if reference is None else reference
    numbers, trusted = _draw(searched, rng), _draw(np.ones(len(reference), dtype=bool), rng)
    space = Space.learn(rows, numbers, threads)
    if not len(space.columns):
        return Support(kept if kept.sum() >= fewest else finite, 1.0)
    points = space.gather((rows, numbers), (reference, trusted))
    sample = _Sample(rows, numbers, space, points, threads)
    body = sample.drop_foreign(kept, known, len(numbers) == searched.sum())
    if share is None:
        return Support(kept, 1.0)
    return sample.core(body, kept, finite, fewest)


@dataclass(frozen=True)
class _Sample:
    """`points` holds the rows with these `numbers`, and then the reference."""

    rows: np.ndarray
    numbers: NDArray[np.intp]
    space: Space
    points: Points
    threads: int

    @property
    def vouched(self) -> Mask:
        return np.arange(len(self.points.flags)) >= len(self.numbers)

    def drop_foreign(self, kept: Mask, known: list[NDArray[np.intp]], whole: bool) -> Mask:
        """Clear the foreign rows in `kept`, and give a mask of the points that stay.

        The sample is `whole` if it holds every row that was searched.
        """
        count = len(self.numbers)
        numbers = np.r_[self.numbers, np.full(self.vouched.sum(), -1)]
        seeds = [np.isin(numbers, group) for group in known]
        verdict = judge(self.points, self.vouched, seeds, self.space, self.threads)
        body = ~verdict.of_searched(self.points)
        body[:count] &= kept[self.numbers]
        if not whole and any(verdict.convicted):
            kept &= ~self.space.map(verdict.of_new, self.rows)
        kept[self.numbers] = body[:count]
        if not whole:
            self._drop_unseen(kept, body)
        return body

    def core(self, body: Mask, kept: Mask, finite: Mask, fewest: int) -> Support:
        share = min(fewest / kept.sum(), 1)
        core = tight_core(self.points.take(body), self.vouched[body], share, self.threads)
        excess = self.space.map(core.excess_of_new, self.rows)
        own = self.numbers[body[: len(self.numbers)]]
        excess[own] = core.excess[: len(own)]
        inside = kept & (excess <= 1)
        if inside.sum() < fewest <= kept.sum():
            inside = nearest(np.where(kept, excess, np.nan), fewest)
        elif inside.sum() < fewest:
            inside = nearest(np.where(kept, -1, np.where(finite, excess, np.nan)), fewest)
        return Support(inside, core.factor if fewest < kept.sum() else 1.0)

    def _drop_unseen(self, kept: Mask, body: Mask) -> None:
        """Far rows that were too few for the sample to meet."""
        cloud = Cloud.of(self.points.coordinates, body, self.space.blur, self.threads)

        def radii_of(points: Points) -> Floats:
            if self.space.axes is None:
                return np.sqrt(cloud.new_squares(points.coordinates))
            return points.lengths[:, 0]

        radii, seen = self.space.map(radii_of, self.rows), radii_of(self.points)[body]
        # The body's own far rows, of a rare flag or a trusted group, have been judged.
        if radii.max(where=kept, initial=0) >= GAP * seen.max():
            kept &= ~(radii > gap(radii[kept], GAP, seen.max()))


def _draw(chosen: Mask, rng: "np.random.Generator") -> NDArray[np.intp]:
    numbers = np.flatnonzero(chosen)
    return numbers[rng.choice(len(numbers), min(len(numbers), _SAMPLE_ROWS), replace=False)]
