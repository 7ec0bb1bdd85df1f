"""The tight core that `support_fraction` asks for, as in the reweighted MCD."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from robustcore._common.checks import Floats, Mask
from robustcore._common.scale import MAD_TO_SD
from robustcore._covariance.cloud import Cloud, nearest
from robustcore._covariance.space import Points

# The share of Gaussian rows beyond the cut: the usual one of reweighted MCD if that many more
# rows lie there than chance allows, in standard errors, and otherwise a far smaller one.
_TAIL, _SIGNIFICANT, _FAR_TAIL = 0.025, 3.0, 1e-4
# Reweighting stops after this many rounds, or once only this share of the rows changes sides.
_REWEIGHTINGS, _SETTLED = 8, 0.002
# A distance from the leading axes is unusual beyond this many deviations, and this share of itself.
_OFF_AXES, _LEAST_EXCESS, _ROUNDING = 3.5, 0.05, 1e-3


class Core(NamedTuple):
    """Rows lie in the core up to an excess of 1. `excess` holds that of the given points."""

    excess: Floats
    excess_of_new: Callable[[Points], Floats]
    #: It undoes the narrowing of a Gaussian by the cut.
    factor: float


def tight_core(points: Points, vouched: Mask, share: float, threads: int) -> Core:
    """From a tight part of the points, take back all whose distance a Gaussian could explain."""
    rows, (n, d) = points.coordinates, points.coordinates.shape
    fewest, blur = min(int(np.ceil(share * n)), n), np.zeros(d)
    cloud = Cloud.tightest(rows, max(fewest, (n + d + 1) // 2), blur, threads)
    for _ in range(_REWEIGHTINGS):
        cut = max(_gaussian_cut(cloud), _reach(cloud.squares, vouched), np.finfo(float).tiny)
        inner = nearest(cloud.squares, max(fewest, int(np.count_nonzero(cloud.squares <= cut))))
        if np.count_nonzero(inner != cloud.inner) <= _SETTLED * n:
            break
        cloud, last = Cloud.of(rows, inner, blur, threads), cloud
    else:
        cloud = last
    reduced = points.lengths.shape[1] > 0
    limit = _off_axes_limit(points.lengths[:, 1], vouched) if reduced else np.inf

    def excess(points: Points, squares: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.maximum(squares / cut, (points.lengths[:, 1] / limit) ** 2 if reduced else 0)

    # A cut in a few of many dimensions hardly narrows the others.
    factor = 1.0 if reduced else _consistency(cloud.squares[inner].max(), *cloud.law)
    return Core(
        excess(points, cloud.squares),
        lambda new: excess(new, cloud.new_squares(new.coordinates)),
        factor,
    )


def _gaussian_cut(cloud: Cloud) -> float:
    squares, expected = cloud.squares, _TAIL * len(cloud.squares)
    scale = np.median(squares) / special.fdtri(*cloud.law, 0.5)
    cut = scale * special.fdtri(*cloud.law, 1 - _TAIL)
    if np.count_nonzero(squares > cut) < expected + _SIGNIFICANT * np.sqrt(expected):
        cut = scale * special.fdtri(*cloud.law, 1 - max(_FAR_TAIL, _TAIL / len(squares)))
    return float(cut)


def _off_axes_limit(lengths: Floats, vouched: Mask) -> float:
    """As in ROBPCA. The cube root of a sum of squares is about Gaussian."""
    roots = lengths ** (2 / 3)
    middle = np.median(roots)
    deviation = MAD_TO_SD * np.median(np.abs(roots - middle))
    excess = max(_OFF_AXES * deviation, _LEAST_EXCESS * middle, _ROUNDING)
    return max(float(middle + excess) ** 1.5, _reach(lengths, vouched))


def _reach(distances: Floats, vouched: Mask) -> float:
    """How far out the reference lies, but for its last rows. No cut may fall short of it."""
    own = distances[vouched]
    return float(np.quantile(own, 1 - _TAIL, method="lower")) if len(own) else 0.0


def _consistency(cut: float, d: float, freedom: float) -> float:
    """A Gaussian's variance over that of its part within `cut`, in the units of that part."""
    factor = 1.0
    for _ in range(5):
        share = max(special.fdtr(d, freedom, cut * freedom / d / factor), 0.5)
        factor = share / special.chdtr(d + 2, special.chdtri(d, 1 - share))
    return float(factor)
