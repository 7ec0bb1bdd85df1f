"""The tests of a comparison. docs/inference.md gives their formulas."""

import math

import numpy as np

from robustcore._common.checks import Floats
from robustcore._mean.moments import Moments
from robustcore._mean.noise import Noise
from robustcore._scores.rows import products

# Variances count as different once they are this many of their own standard errors apart.
_UNLIKE = 4.0


@np.errstate(all="ignore")
def noise_of_difference(of_a: Moments, of_b: Moments) -> tuple[Noise, Floats, Floats]:
    """The noise of B's mean less A's, and Welch's and the pooled standard error for it.

    A small side that has missed a long tail understates its own variance, and Welch's test then
    raises false alarms. So unless the variances clearly differ, the pooled one is a floor.
    """
    both = of_a, of_b
    error, freedom, skew = (
        np.array([np.broadcast_to(part, of_a.unit.shape)[0] for part in pair])
        for pair in zip(*map(Noise.of, both), strict=True)
    )
    welch = np.hypot(*error)
    shares = np.nan_to_num(error / welch) ** 2
    n = np.array([np.broadcast_to(m.masses[1] ** 2 / m.masses[2], m.unit.shape)[0] for m in both])
    # In units of Welch's error.
    variances = shares * n
    pooled = ((n - 1) * variances).sum(axis=0) / (n.sum(axis=0) - 2)
    kurtoses = np.nan_to_num([(m.powers[3] * m.masses[2] / m.powers[1] ** 2)[0] for m in both])
    kurtosis = (n * kurtoses * variances**2).sum(axis=0) / n.sum(axis=0) / pooled**2
    chance = np.sqrt((kurtosis - 1).clip(0) / n)
    alike = (np.abs(variances / pooled - 1) <= _UNLIKE * chance).all(axis=0)

    students = np.sqrt(pooled * (1 / n).sum(axis=0))
    floored = alike & (students > 1 + 1e-9)
    third = skew * shares**1.5
    noise = Noise(
        welch * np.where(floored, students, 1),
        np.fmin(
            np.where(floored, np.inf, 1 / (shares**2 / freedom).sum(axis=0)), freedom.sum(axis=0)
        ),
        np.where(alike, 0, third[1] - third[0]),
    )
    return noise, welch, welch * students


def holm(pvalues: Floats) -> Floats:
    """Holm's adjustment for their number. A NaN stays, and does not count."""
    order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(0, 1)


def spread_out_pvalue(
    differences: Floats, errors: Floats, residuals: list[Floats], sizes: list[float]
) -> float:
    """Chen and Qin's test of small differences in many columns, all in comparable units.

    `residuals` are samples of the sides, whose full `sizes` are given. Their inner products say
    how the columns move together, and so which chi-squared law the sum of squares follows.
    """
    from scipy.special import chdtrc

    counts = [len(rows) for rows in residuals]
    scaled = [r / math.sqrt((len(r) - 1) * (n - 1)) for r, n in zip(residuals, sizes, strict=True)]
    rows = np.vstack(scaled).astype(np.float32)
    gram = products(rows, rows).astype(np.float64)
    for own in (gram[: counts[0], : counts[0]], gram[counts[0] :, counts[0] :]):
        # Centring makes rows of one side oppose each other.
        own -= (own.sum() - own.trace()) / (own.size - len(own))
    np.fill_diagonal(gram, 0)
    squares = max(np.sum(gram**2), np.sum(errors**4))
    cubes = np.sum(products(gram, gram) * gram)
    # No spectrum with this sum and these squares has fewer cubes, or more.
    cubes = np.clip(cubes, squares**2 / np.sum(errors**2), squares**1.5)
    freedom = squares**3 / cubes**2
    excess = np.sum(differences**2 - errors**2)
    return float(chdtrc(freedom, max(freedom + excess * squares / cubes, 0)))


def fisher_pvalue(of_a: int, a: int, of_b: int, b: int) -> float:
    """Fisher's exact test, as twice the nearer tail, that `of_a` in `a` is as `of_b` in `b`."""
    # `scipy.stats` takes longer to import, and to call, than a small comparison takes.
    from scipy.special import gammaln

    both = of_a + of_b
    k = np.arange(max(both - b, 0), min(both, a) + 1)
    logs = -gammaln([k + 1, a - k + 1, both - k + 1, b - both + k + 1]).sum(axis=0)
    odds = np.exp(logs - logs.max())
    return float(min(2 * min(odds[k <= of_a].sum(), odds[k >= of_a].sum()) / odds.sum(), 1))
