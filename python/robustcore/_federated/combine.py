"""The result of a round, array by array, once each client has its share."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.layers import (
    Layer,
    Map,
    cell_medians,
    is_float,
    median,
    offsets,
    weighted_sum,
    widening,
    working_dtype,
)

# A cell stays within this many of the median client's deviations of the cell's median.
CELL_SLACK = 3.0
# In fewer cells than this, having no negative one may be chance.
FEWEST_SIGNS = 8


def combine(
    layers: Sequence[Layer],
    weights: Floats,
    shares: Floats,
    voters: NDArray[np.intp],
    holds: dict[int, tuple[np.ndarray, float]],
    each: Map = map,
) -> list[np.ndarray]:
    """A layer with a centre and a spread in `holds` is held near most `voters` in every cell."""
    # The voters come first, from the most trusted, and then any others that have a share.
    ranked = voters[np.argsort(-shares[voters], kind="stable")]
    order = np.r_[ranked, np.setdiff1d(np.flatnonzero(shares), voters)]

    @np.errstate(all="ignore")
    def one(k: int, layer: Layer) -> np.ndarray:
        if not (is_float(layer) and layer[0].size):
            return _lower_median(layer, weights)
        rows = [layer[i] for i in order]
        if k not in holds:
            return _average(rows, shares[order], layer[int(shares.argmax())], 0)[0]
        centre, spread = holds[k]
        slack, some = CELL_SLACK * widening(centre.size), math.ceil(0.75 * len(voters))
        result, squares = _average(rows, shares[order], centre, some)
        # Where `some` voters are near in the mean square, at least half of all voters are near.
        spare = np.maximum(slack * spread - np.abs(result - centre), 0)
        doubted = ~(squares < (some - (len(voters) - 1) // 2) * spare**2)
        _hold_near(result, np.flatnonzero(doubted), rows[: len(voters)], spread, slack)
        _keep_sign(result, rows[: len(voters)])
        return result

    return list(each(one, range(len(layers)), layers))


def _average(
    layer: Layer, shares: Floats, anchor: np.ndarray, some: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the first `some` clients' sum of squares about `anchor`, in each cell."""
    # Summed as offsets, so that cells on which all agree come back exactly.
    offset, squares = np.zeros((2, anchor.size), working_dtype(layer))
    for clients, run, block in offsets(layer, anchor):
        offset[run] += weighted_sum(shares[clients], block)
        if clients.start < some:
            block = block[: some - clients.start]
            squares[run] += np.einsum("ij,ij->j", block, block)
    result = np.add(anchor, offset, dtype=np.promote_types(offset.dtype, np.float64))
    # The gap between two finite numbers can overflow, where their mean cannot.
    if (overflowed := np.flatnonzero(~np.isfinite(offset))).size:
        rows = np.array([cells[overflowed] for cells in layer], result.dtype)
        result[overflowed] = weighted_sum(shares, rows)
    return result, squares


def _hold_near(
    result: np.ndarray, doubted: NDArray[np.intp], layer: Layer, spread: float, slack: float
) -> None:
    """Bring back those of the `doubted` cells that are far from most clients."""
    if not doubted.size:
        return
    near, suspect = np.zeros(doubted.size, int), result[doubted]
    for cells in layer:
        near += np.abs(cells[doubted] - suspect) <= slack * spread
    if not (strays := doubted[near < len(layer) / 2]).size:
        return
    layer = [cells[strays] for cells in layer]
    centre = cell_medians(layer).astype(result.dtype)
    # In a sparse array, every client has some cells in which it stands alone.
    furthest = np.array([np.abs(cells - centre).max() for cells in layer])
    room = slack * max(spread, float(median(furthest)))
    result[strays] = np.clip(result[strays], centre - room, centre + room)


def _keep_sign(result: np.ndarray, layer: Layer) -> None:
    """Variances differ so much in size that a small one turns negative well within the spread."""
    if result.size < FEWEST_SIGNS or result.min() >= 0:
        return
    # The first few cells settle it for most arrays.
    maybe = np.flatnonzero(np.array([cells[:FEWEST_SIGNS] for cells in layer]).min(axis=1) >= 0)
    unsigned = (
        sum(layer[i].min() >= 0 for i in maybe.tolist()) if len(maybe) > len(layer) / 2 else 0
    )
    if unsigned > len(layer) / 2:
        negative = np.flatnonzero(result < 0)
        result[negative] = median(np.array([cells[negative] for cells in layer]))


def _lower_median(layer: Layer, weights: Floats) -> np.ndarray:
    """Of the trusted clients. Never passes through floats, which would round a large integer."""
    bar = min(0.5, np.median(weights))
    trusted = [cells for cells, w in zip(layer, weights, strict=True) if w >= bar and w > 0]
    return np.sort(trusted, axis=0)[(len(trusted) - 1) // 2]
