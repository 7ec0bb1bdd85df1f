"""Groups within one class, found and measured in the metric that all classes share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore.linalg import covariance, top_eigenpairs

Mask = NDArray[np.bool_]

FEWEST_ROWS = 4
# Added to every variance, as a share of the mean variance. Without it, any two rows that use
# the same rare feature would be a group.
_RIDGE = 0.1
# The tails of this many leading directions of a class are tried as groups, at these shares.
_DIRECTIONS, _TAILS = 8, (0.02, 0.06)
_MOST_MOVES = 20
# Where a group is cut off, between the median of the other rows and its own. Past the middle,
# so that a seed sheds the natural rows that came with it.
_CUT = 0.55


class Group(NamedTuple):
    """`separation` is the gap to the rest of the class, over the two sides' typical spread."""

    members: Mask
    separation: float


def whiten(residuals: Floats, n_threads: int | None) -> tuple[Floats, Floats]:
    """A matrix that whitens rows less their class means, and the columns' new sums of squares.

    A direction in which only one class varies, as it does along a trigger, then leads that class.
    """
    variances, axes = np.linalg.eigh(covariance(residuals, n_threads=n_threads))
    ridge = max(_RIDGE * variances.mean(), np.finfo(float).eps ** 2)
    return axes / np.sqrt(len(residuals) * (variances + ridge)), variances / (variances + ridge)


def leading_lines(white: Floats, seed: int, n_threads: int | None) -> Floats:
    """A class along each of its leading directions, with the long tail at the top."""
    count = min(_DIRECTIONS, len(white) - 1, white.shape[1])
    pairs = top_eigenpairs(white, count, tolerance=1e-6, seed=seed, n_threads=n_threads)
    lines = pairs.vectors @ white.T
    return lines * np.sign((lines**3).sum(axis=1, keepdims=True))


def tails(line: Floats) -> Iterator[Mask]:
    """The highest rows of a line, at a few sizes."""
    order = np.argsort(-line, kind="stable")
    for size in sorted({max(FEWEST_ROWS, round(share * len(line))) for share in _TAILS}):
        yield np.isin(np.arange(len(line)), order[:size])


def distinct_groups(
    white: Floats, seeds: Iterable[Mask], squares: Floats, others: int
) -> list[Group]:
    """What the seeds grow into, the clearest first, less those that repeat a clearer group.

    `white` is one class, `squares` comes from `whiten`, and `others` counts the other rows.
    """
    leverage = (white**2).sum(axis=1)
    grown = filter(None, (_grow(white, leverage, seed, squares, others) for seed in seeds))
    groups, covered = [], np.zeros(len(white), dtype=bool)
    for group in sorted(grown, key=lambda group: -group.separation):
        if covered[group.members].mean() < 0.5:
            groups.append(group)
            covered |= group.members
    return groups


def _grow(
    white: Floats, leverage: Floats, members: Mask, squares: Floats, others: int
) -> Group | None:
    """Alternate between Fisher's discriminant for the members and a cut along it."""
    best = None
    for _ in range(_MOST_MOVES):
        if not FEWEST_ROWS <= members.sum() < len(members) / 2:
            break
        # Ridge regression of membership on the rows. Each row is placed by the fit that leaves
        # it out, since in many dimensions a fitted line would separate any rows at all.
        target = members - members.mean()
        direction = target @ white
        fitted = white @ direction
        line = (fitted - leverage * target) / (1 - leverage)
        elsewhere = (squares @ direction**2 - fitted @ fitted) / max(others, 1)
        group = Group(members, _separation(line[members], line[~members], elsewhere))
        if group.separation > (best.separation if best else 0):
            best = group
        cut = _CUT * np.median(line[members]) + (1 - _CUT) * np.median(line[~members])
        if np.array_equal(line > cut, members):
            break
        members = line > cut
    return best


def _separation(inside: Floats, outside: Floats, elsewhere: float) -> float:
    gap = inside.mean() - outside.mean()
    if gap <= 0:
        return 0.0
    # A yes-or-no feature splits a class cleanly, but then it varies in the other classes too.
    spread = np.sqrt(max(inside.var(ddof=1) + outside.var(ddof=1), elsewhere) / 2)
    # Small groups look clear by chance, so about one standard error comes off.
    caution = 1 + 1 / np.sqrt(2 * len(inside))
    return float(gap / max(spread, 1e-6 * gap) / caution)
