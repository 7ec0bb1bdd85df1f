"""Rows from which a group may grow."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats, Mask
from robustcore._groups.grow import FEWEST_ROWS
from robustcore._groups.metric import squared_lengths
from robustcore._mean import MeanFit
from robustcore.linalg import top_eigenpairs

# The pursuit: its starts of each kind, its steps, and the lines that are followed up.
_STARTS, _STEPS, _LINES = 8, 12, 3
# Lines are clipped at this many deviations, so that one row cannot attract the pursuit.
_CLIP = 5.0
# Directions with a higher cosine have found the same group.
_SAME_LINE = 0.9


def seen_by_mean(fit: MeanFit) -> list[NDArray[np.intp]]:
    """The groups that the mean's own search found, whether it removed them or not."""
    return [step.rows for step in fit.steps + fit.doubts]


def tails(line: Floats, shares: tuple[float, ...]) -> Iterator[Mask]:
    """The highest rows of a line, at a few sizes."""
    order = np.argsort(-line, kind="stable")
    for size in sorted({max(FEWEST_ROWS, round(share * len(line))) for share in shares}):
        members = np.zeros(len(line), dtype=bool)
        members[order[:size]] = True
        yield members


def widest_lines(white: Floats, seed: int, threads: int) -> Floats:
    """For rows that were whitened among others: their places along their own leading directions."""
    count = min(_STARTS, len(white) - 1, white.shape[1])
    pairs = top_eigenpairs(white, count, tolerance=1e-6, seed=seed, n_threads=threads)
    return _long_tail_up(pairs.vectors @ white.T)


def least_gaussian_lines(white: Floats) -> Floats:
    """For rows that were whitened alone: their places along the most skewed or peaked directions.

    The filter of Diakonikolas et al. (2017) looks for a quadratic form whose variance is too large.
    Its eigenproblem needs about d * d rows, so this pursues forms of rank one, and skew.
    """
    n, d = white.shape
    white = np.multiply(white, np.sqrt(n), dtype=np.float32)
    squares = squared_lengths(white)
    excess = np.clip(squares - d, None, np.float32(4 * np.sqrt(2 * d)))
    fourth = np.linalg.eigh((white.T * excess) @ white)[1].T
    starts = [(excess @ white)[None], np.eye(d)[-_STARTS:], fourth[-_STARTS:], fourth[:2]]
    lines = np.vstack(starts, dtype=np.float32) @ white.T
    leverage = squares / n
    for _ in range(_STEPS):
        lines /= np.sqrt(squared_lengths(lines) / n)[:, None] + 1e-30
        lines.clip(-_CLIP, _CLIP, out=lines)
        second = lines * lines
        third = second * lines
        skew = third.mean(axis=1, keepdims=True)
        kurtosis = (second * second).mean(axis=1, keepdims=True) - 3
        # The gradient of the Jarque-Bera statistic, less its part along the line itself.
        pull = skew * (second - 1) + kurtosis / 3 * (third - 3 * lines)
        directions = pull @ white / n
        lines = directions @ white.T - leverage * pull
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30
    order = np.argsort(-(skew**2 + kurtosis**2 / 4).ravel(), kind="stable")
    repeats = np.triu(np.abs(directions[order] @ directions[order].T) > _SAME_LINE, 1).any(axis=0)
    return _long_tail_up((directions[order[~repeats][:_LINES]] @ white.T).astype(np.float64))


def _long_tail_up(lines: Floats) -> Floats:
    return lines * np.sign((lines * lines * lines).sum(axis=1, keepdims=True))
