"""The result of a round, array by array, once each client has its share."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.layers import Layer, blocks, is_float, median, weighted_sum, widening

# A cell stays within this many of the median client's deviations of the cell's median.
CELL_SLACK = 3.0
# In fewer cells than this, having no negative one may be chance.
FEWEST_SIGNS = 8


def combine(
    layers: Sequence[Layer],
    weights: Floats,
    shares: Floats,
    voters: NDArray[np.intp],
    spreads: dict[int, float],
) -> list[np.ndarray]:
    """A layer that has a spread is held near most of the `voters` in every cell."""
    return [
        _average(layer, shares, voters, spreads.get(k, math.inf))
        if is_float(layer) and layer[0].size
        else _lower_median(layer, weights)
        for k, layer in enumerate(layers)
    ]


@np.errstate(all="ignore")
def _average(layer: Layer, shares: Floats, voters: NDArray[np.intp], spread: float) -> np.ndarray:
    # Summed as offsets from one client, so that cells on which all agree come back exactly.
    anchor = layer[int(shares.argmax())].ravel()
    result = np.empty(anchor.size, np.promote_types(anchor.dtype, np.float64))
    slack = CELL_SLACK * widening(anchor.size)
    room, strays = slack * spread, np.zeros(anchor.size, bool)
    silent = np.setdiff1d(np.arange(len(layer)), voters)
    for run, block in blocks(layer, 1, anchor):
        offset = weighted_sum(shares, block)
        result[run] = anchor[run]
        result[run] += offset
        if not np.isfinite(offset).all():
            # The gap between two finite numbers can overflow, where their mean cannot.
            rows = np.array([cells.ravel()[run] for cells in layer], result.dtype)
            np.copyto(result[run], weighted_sum(shares, rows), where=~np.isfinite(offset))
        if room < math.inf:
            block -= offset
            near = np.abs(block, out=block) <= block.dtype.type(room)
            near[silent] = False
            votes = near.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(layer)))
            strays[run] = votes < (len(voters) + 1) // 2
    if room < math.inf:
        majority = [layer[i] for i in voters]
        _hold_near(result, np.flatnonzero(strays), majority, spread, slack)
        _keep_sign(result, majority)
    return result.reshape(layer[0].shape)


def _hold_near(
    result: np.ndarray, cells: NDArray[np.intp], layer: Layer, spread: float, slack: float
) -> None:
    if not cells.size:
        return
    centre, furthest = np.empty(cells.size, result.dtype), np.zeros(len(layer))
    for run, block in blocks([values.ravel()[cells] for values in layer], 1):
        centre[run] = median(block)
        furthest = np.maximum(furthest, np.abs(block - centre[run]).max(axis=1))
    # In a sparse array, every client has some cells in which it stands alone.
    room = slack * max(spread, float(median(furthest)))
    result[cells] = np.clip(result[cells], centre - room, centre + room)


def _keep_sign(result: np.ndarray, layer: Layer) -> None:
    """Variances differ so much in size that a small one turns negative well within the spread."""
    if result.size < FEWEST_SIGNS or result.min() >= 0:
        return
    # Lazily, since the first few cells settle it for most arrays.
    unsigned = sum(cells.flat[:64].min() >= 0 and cells.min() >= 0 for cells in layer)
    if unsigned > len(layer) / 2:
        negative = np.flatnonzero(result < 0)
        result[negative] = median(np.array([cells.ravel()[negative] for cells in layer]))


def _lower_median(layer: Layer, weights: Floats) -> np.ndarray:
    """Of the trusted clients. Never passes through floats, which would round a large integer."""
    bar = min(0.5, np.median(weights))
    trusted = [cells for cells, w in zip(layer, weights, strict=True) if w >= bar and w > 0]
    return np.sort(trusted, axis=0)[(len(trusted) - 1) // 2]
