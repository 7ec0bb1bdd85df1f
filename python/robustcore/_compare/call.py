"""`compare`, from two tables to a `Comparison`."""

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats
from robustcore._compare.align import Alignment
from robustcore._compare.judge import Verdict, judged
from robustcore._compare.result import Comparison
from robustcore._compare.sides import Sides
from robustcore._compare.significance import (
    fisher_pvalue,
    holm,
    noise_of_difference,
    spread_out_pvalue,
)
from robustcore._input.table import NanPolicy
from robustcore._mean.core import checked_options

# The test of all columns together gets this share of the level: where it wins, it wins by far.
_TOGETHER_SHARE = 0.1
# With fewer columns it adds nothing, and with fewer rows on a side its law is not known.
_TOGETHER_COLUMNS, _TOGETHER_ROWS = 8, 20


def compare(
    A: ArrayLike,
    B: ArrayLike,
    *,
    cells: bool = False,
    nan_policy: NanPolicy = "omit",
    seed: int = 0,
    n_threads: int | None = None,
) -> Comparison:
    """Test whether the clean rows of two independent samples have the same mean.

    One rule removes bad rows from both, so that cleaning cannot make an effect. A shift of a whole
    side is never cleaned away. The rows are copied once, into one table.

    Parameters
    ----------
    A, B : array_like
        Tables with the same columns, and rows along the first axis: arrays, sparse or Dask
        arrays, or frames, which are matched by column name.
    cells, nan_policy, seed, n_threads
        As for `robust_mean`.

    Returns
    -------
    Comparison
        Its `difference` is the mean of `B` less that of `A`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> A, B = rng.normal(50, 5, 400), rng.normal(53, 5, 400)
    >>> A[0] = 5000
    >>> result = compare(A, B)
    >>> round(B.mean() - A.mean()), round(result.difference), result.pvalue < 0.001
    (-9, 3, True)
    """
    options = checked_options(
        None, None, cells, False, "auto", nan_policy, seed, n_threads, False, certify=True
    )
    sides = Sides(A, B, options)
    alignment = Alignment.of(*sides.samples)
    verdict = judged(sides, alignment)
    means, moments = np.zeros((2, sides.d)), []
    for side, mean, median in zip(sides, means, alignment.medians, strict=True):
        mean[sides.columns] = median
        left_out = None if verdict.left_out is None else verdict.left_out[side.span]
        mean[:], own = side.moments(mean, verdict.weights[side.span], left_out)
        moments.append(own)

    difference = means[1] - means[0]
    noise, welch, pooled = noise_of_difference(*moments)
    if np.isnan(noise.error).all():
        raise ValueError("a comparison needs at least 2 usable rows on each side")
    sizes = [float(verdict.weights[side.span].sum()) for side in sides]
    pvalues = noise.pvalues(difference)
    # Two constants differ no more surely than a deal of so few rows into two sides can show.
    a, b = map(round, sizes)
    if (sure := (welch == 0) & (difference != 0)).any():
        pvalues[sure] = fisher_pvalue(a, a, 0, b)
    tested = (welch > 0) | sure
    pvalues[tested] = holm(pvalues[tested])
    together = _together(sides, verdict, means, welch, pooled, sizes)
    if together is not None:
        pvalues = (pvalues / (1 - _TOGETHER_SHARE)).clip(0, 1)
    pvalue = min(np.nanmin(pvalues), 1 if together is None else together / _TOGETHER_SHARE)

    outliers = [verdict.weights[side.span] < 0.5 for side in sides]
    counts = None
    if verdict.left_out is not None:
        counts = np.array([verdict.left_out[side.span].sum(axis=0) for side in sides])
    return Comparison(
        float(pvalue),
        (outliers[0], outliers[1]),
        _loss_pvalue(sides, verdict),
        counts,
        sides.labels,
        means,
        np.array(noise),
        pvalues,
        sides.form,
    )


def _together(
    sides: Sides, verdict: Verdict, means: Floats, welch: Floats, pooled: Floats, sizes: list[float]
) -> float | None:
    """The p-value of all sampled columns together, if there are enough of them and of rows."""
    errors, means = welch[sides.columns], means[:, sides.columns]
    if np.count_nonzero(usable := errors > 0) < _TOGETHER_COLUMNS:
        return None
    # Each column's spread over both sides at once, which no deal of the rows would change.
    differences = (means[1] - means[0])[usable]
    unit = np.hypot(pooled[sides.columns][usable], differences / np.sqrt(sum(sizes) - 2))
    residuals = []
    for side, drawn, sample, mean in zip(sides, sides.drawn, sides.samples, means, strict=True):
        kept = verdict.weights[side.span][drawn] >= 0.5
        if np.count_nonzero(kept) < _TOGETHER_ROWS:
            return None
        rows = sample[kept] - mean
        if verdict.left_out is not None:
            rows[verdict.left_out[side.span][drawn[kept]]] = 0
        residuals.append(rows[:, usable] / unit)
    return spread_out_pvalue(differences / unit, errors[usable] / unit, residuals, sizes)


def _loss_pvalue(sides: Sides, verdict: Verdict) -> float:
    """Of lost rows, rows with a lost cell, and each column's cells, adjusted for their number."""
    lost = (verdict.weights < 0.5)[:, None]
    if verdict.left_out is not None:
        lost = np.column_stack([lost, verdict.left_out.any(axis=1), verdict.left_out])
    losses = np.array([lost[side.span].sum(axis=0) for side in sides])
    losses, a, b = losses[:, losses.any(axis=0)], sides.a.n, sides.b.n
    least = min((fisher_pvalue(x, a, y, b) for x, y in set(zip(*losses, strict=True))), default=1)
    return min(least * max(losses.shape[1], 1), 1.0)
