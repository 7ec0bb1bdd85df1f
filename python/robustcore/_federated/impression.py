"""The first round, in which no client has a record by which to earn its pull or lose it.

A client with rare data is far in the cells that its data bears on, and ordinary in most. A fault, a
scaled update or noise is far in most cells.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.layers import Layer, median, ramp, sampled
from robustcore._federated.pull import ROOM
from robustcore._federated.survey import Survey

SAMPLE = 256
# In median distances, where a client's say ends: by its typical cell, which may be twice as far in
# one that may be rare, and by all cells.
BROADLY_FAR, FAR = (2.5, 5.0), (16.0, 32.0)
# The distance over that of the typical cell, from which a client may be rare, and is taken to be.
CONFINED = (1.25, 1.75)
# In fewer cells than this, that ratio is chance.
FEWEST_CELLS = 100
# A class that goes unlearnt puts its holders this far out. Flipped labels mostly stay nearer.
UNLEARNT = (3.0, 4.0)
# The pull that such a client is lent, and the share of the clients that can have it in full.
LENT, RARE = 6.0, 0.1


def broad_distance(layers: Sequence[Layer], found: Survey, voters: NDArray[np.intp]) -> Floats:
    """Each client's distance, were each of its arrays no further off than in its typical cell."""
    typical = np.array([_typical_cell(layer, voters) for layer in layers])
    breadth = np.fmin(1, typical / found.ratios)
    whole = np.hypot.reduce(breadth * found.contributions, axis=0)
    return np.maximum(whole / found.allowance, (breadth * found.layer_distances).max(axis=0))


def weights(distance: Floats, broad: Floats, voters: int, cells: int) -> Floats:
    """In place of `pull.bounded`."""
    confined = ramp(distance / broad, *CONFINED) * (cells >= FEWEST_CELLS)
    heard = (1 - ramp(broad / (1 + confined), *BROADLY_FAR)) * (1 - ramp(distance, *FAR))
    asked = (np.clip(distance, ROOM, LENT) - ROOM) * confined * ramp(distance, *UNLEARNT) * heard
    lent = asked * np.fmin(1, (LENT - ROOM) * max(1, RARE * voters) / asked.sum())
    return heard * np.minimum(1, (ROOM + lent) / distance)


def _typical_cell(layer: Layer, voters: NDArray[np.intp]) -> Floats:
    """Each client's median deviation, over the median client's. NaN if no cell has a scale."""
    rows = sampled(layer, SAMPLE).astype(np.float64)
    deviations = np.abs(rows - median(rows[voters]))
    scales = median(deviations[voters])
    if not scales.any():
        return np.full(len(layer), np.nan)
    typical = median((deviations[:, scales > 0] / scales[scales > 0]).T)
    return typical / median(typical[voters])
