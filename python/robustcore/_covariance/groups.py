"""Groups that hide from the Mahalanobis distance, because they have shaped the covariance.

In whitened rows every direction has variance 1, so such a group shows only in higher moments: the
filter of Diakonikolas et al. (2017) looks for a quadratic form whose variance is too large. Its
eigenproblem needs about d * d rows, so the search here is for forms of rank one, and for skew.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from robustcore._common.checks import Floats

Mask = NDArray[np.bool_]

# The search: its rows, its starts of each kind, its steps, and the lines that are followed up.
_SEARCH_ROWS, _STARTS, _STEPS, _LINES = 10_000, 8, 12, 3
_REFINEMENTS = 4
_BINS, _EM_STEPS = 64, 10
# The body is first taken to reach this many times as far as its nearer quartile.
_BODY = 2.5
# In whitened units. A component of copies would otherwise have an infinite likelihood.
_LEAST_VARIANCE = 0.02**2
# A group, unlike a skewed tail, lies this many pooled deviations out, or this many of the body's.
_APART, _FAR = 2.3, 4.5
# The gain in log-likelihood that a search finds in Gaussian rows: a constant, and some a column.
_CHANCE_GAIN = (15.0, 0.5)
# A clump at the centre: under this quantile of the distances, at least this share of the rows,
# and with at most this share of their variance.
_INNER, _CLUMP_SHARE, _CLUMP_VARIANCE = 0.01, 0.02, 0.15
# It reaches this many times its median squared radius, and twice that adds only this share of rows.
_CLUMP_REACH, _CLUMP_HALO = 3.0, 0.2
# Lines are clipped at this many deviations, so that one row cannot attract the search.
_CLIP = 5.0
# Directions with a higher cosine have found the same group.
_SAME_LINE = 0.9


def hidden_group(white: Floats, rng: "np.random.Generator") -> Mask:
    """The rows of the clearest group, if any. The columns are principal axes, the widest last."""
    n, d = white.shape
    squares = np.einsum("ij,ij->i", white, white)
    if (clump := _central_clump(white, squares)).any():
        return clump
    chosen = rng.permutation(n)[:_SEARCH_ROWS] if n > _SEARCH_ROWS else slice(None)
    lines = _pursue(white[chosen].astype(np.float32)) @ white.T
    leverage = np.minimum(squares / n, 0.99)
    mixtures = _Mixtures(lines)
    for _ in range(_REFINEMENTS):
        pull = mixtures.pull()
        # Each row is placed by the fit that leaves it out; a fitted line separates any rows.
        mixtures.refit((pull @ white @ white.T / n - leverage * pull) / (1 - leverage))
    members = mixtures.members()
    best = np.argmax(mixtures.gains * members.any(axis=1))
    # A repeated row is no new evidence, and it vouches for itself when it is left out.
    repeats = np.median(np.unique(squares.astype(np.float32), return_counts=True)[1])
    chance = (_CHANCE_GAIN[0] + _CHANCE_GAIN[1] * d) * repeats**2
    return members[best] & (mixtures.gains[best] > chance)


def _central_clump(white: Floats, squares: Floats) -> Mask:
    """Near-copies of one row. They shrink the covariance, and look the most typical of all."""
    d, usual = white.shape[1], np.median(squares)
    inner = squares < usual * special.chdtri(d, 1 - _INNER) / special.chdtri(d, 0.5)
    nothing = np.zeros(len(white), dtype=bool)
    if inner.sum() < max((_INNER + _CLUMP_SHARE) * len(white), 10):
        return nothing
    gaps = ((white - np.median(white[inner], axis=0)) ** 2).sum(axis=1)
    radius = np.median(gaps[inner])
    # The inner rows of any cloud are close to each other, but no more so than to the next ones.
    clump = gaps <= (reach := _CLUMP_REACH * radius + 1e-9)
    apart = np.count_nonzero(gaps <= 2 * reach) < (1 + _CLUMP_HALO) * clump.sum()
    return clump if radius < _CLUMP_VARIANCE * usual and apart else nothing


def _pursue(white: np.ndarray) -> np.ndarray:
    """The directions with the most skew and kurtosis, by fixed-point steps from several starts."""
    n, d = white.shape
    squares = np.einsum("ij,ij->i", white, white)
    excess = np.clip(squares - d, None, 4 * np.sqrt(2 * d))
    fourth = np.linalg.eigh((white.T * excess) @ white)[1].T
    starts = [(excess @ white)[None], np.eye(d)[-_STARTS:], fourth[-_STARTS:], fourth[:2]]
    lines = np.vstack(starts, dtype=np.float32) @ white.T
    leverage = squares / n
    for _ in range(_STEPS):
        lines /= np.sqrt(np.einsum("ij,ij->i", lines, lines) / n)[:, None] + 1e-30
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
    return directions[order[~repeats][:_LINES]]


class _Mixtures:
    """For each line, three Gaussians fitted to its histogram: the body, and a group either side."""

    def __init__(self, lines: Floats) -> None:
        self.bins, self.counts, x = _histograms(lines)
        quartiles = (self.counts.cumsum(axis=1) >= lines.shape[1] * q for q in (0.25, 0.5, 0.75))
        left, middle, right = (x[np.arange(len(x)), at.argmax(axis=1), None] for at in quartiles)
        reach = _BODY * np.minimum(middle - left, right - middle) + x[:, 1:2] - x[:, :1]
        sides = abs(x - middle) <= reach, x < middle - reach, x > middle + reach
        self._maximise(x, np.stack(sides, axis=1).astype(np.float64))
        self._run(x)

    def refit(self, lines: Floats) -> None:
        """Follow lines that have turned a little."""
        self.bins, self.counts, x = _histograms(lines)
        self._run(x)

    def pull(self) -> Floats:
        """For each row, the centre of its component: regressing on it sharpens the line."""
        centres = np.take_along_axis((self.means * self.shares).sum(axis=1), self.bins, axis=1)
        return centres - centres.mean(axis=1, keepdims=True)

    def members(self) -> Mask:
        body = self.sizes.argmax(axis=1)[:, None]
        centre, variance = (np.take_along_axis(a, body, 1) for a in (self.means, self.variances))
        least = np.minimum(_APART**2 * (self.variances + variance) / 2, _FAR**2 * variance)
        foreign = (self.shares * ((self.means - centre) ** 2 > least)).sum(axis=1) > 0.5
        return np.take_along_axis(foreign, self.bins, axis=1)

    def _run(self, x: Floats) -> None:
        """Expectation and maximisation in turn, and then the gain over a single Gaussian."""
        for _ in range(_EM_STEPS):
            exponents = (x[:, None] - self.means) ** 2 / (-2 * self.variances)
            densities = np.exp(np.maximum(exponents, -200)) * (self.sizes / np.sqrt(self.variances))
            density = densities.sum(axis=1)
            self._maximise(x, densities / density[:, None])
        self.gains = (self.counts * (np.log(density / self.bins.shape[1]) + x * x / 2)).sum(axis=1)

    def _maximise(self, x: Floats, shares: Floats) -> None:
        rows, column = shares * self.counts[:, None], x[..., None]
        self.shares, self.sizes = shares, rows.sum(axis=2, keepdims=True) + 1e-9
        self.means = rows @ column / self.sizes
        least = _LEAST_VARIANCE + (column[:, 1:2] - column[:, :1]) ** 2 / 4
        self.variances = np.maximum(rows @ column**2 / self.sizes - self.means**2, least)


def _histograms(lines: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Of standardised lines: each row's bin, and the bins' counts and centres."""
    low, spread = lines.min(axis=1, keepdims=True), lines.std(axis=1, keepdims=True) + 1e-150
    width = (lines.max(axis=1, keepdims=True) - low) / (_BINS - 1) + 1e-150
    bins = np.rint((lines - low) / width).astype(np.intp)
    centres = (low - lines.mean(axis=1, keepdims=True) + width * np.arange(_BINS)) / spread
    return bins, np.array([np.bincount(line, minlength=_BINS) for line in bins]), centres
