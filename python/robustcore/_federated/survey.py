"""How far each client is from the others: in the whole update, and in each array's own scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.layers import (
    SKETCH,
    Layer,
    blocks,
    lengths,
    median,
    weighted_sum,
    widening,
    working_dtype,
)

# An array that varies more than this many times the usual one is scaled down to that.
LOUDEST = 4.0
# An honest difference gathers in a few arrays, so each may be this much odder than the whole.
LAYER_SLACK = 2.0
# Cells from which an array's magnitude is read.
MAGNITUDE_SAMPLE = 64
# Within this many powers of two of 1, cells are safe to square as they are.
SAFE_EXPONENT = 20


@dataclass(frozen=True)
class Survey:
    #: Each client's distance from the centre, over the median of those distances.
    distance: Floats
    #: The same in the client's oddest array, less the slack, and which array that is.
    layer_distance: Floats
    oddest_layer: NDArray[np.intp]
    #: For each array, the median client's root mean square distance from the centre.
    spreads: Floats
    #: For each array, the factor of at most 1 that keeps it from drowning the others.
    damping: Floats
    #: For each direction, its exact inner product with each update, up to one common factor.
    products: Floats
    #: For each direction, the standard deviation that differing at random gives those products.
    chance: Floats


class Sketched:
    """A layer, less its origin, in units in which squares neither overflow nor vanish."""

    def __init__(self, layer: Layer, origin: np.ndarray | None, rng: "np.random.Generator") -> None:
        self.layer, self.origin, self.size = layer, origin, layer[0].size
        self.dtype = working_dtype(layer)
        some = slice(None, None, max(1, self.size // MAGNITUDE_SAMPLE))
        sample = np.array([cells.ravel()[some] for cells in layer], np.float64)
        limit = min(np.finfo(self.dtype).maxexp, 1024) - 8
        exponent = math.frexp(median(np.abs(sample).max(axis=1)))[1]
        self.unit = (
            1.0 if abs(exponent) <= SAFE_EXPONENT else 2.0 ** min(max(exponent, -limit), limit)
        )
        self.sketches = self._sketch(rng)

    def _sketch(self, rng: "np.random.Generator") -> Floats:
        """A count sketch: cells take random signs, and are summed by their place modulo SKETCH."""
        signs = 2 * rng.integers(2, size=self.size, dtype=bool).astype(self.dtype) - 1
        laps, rest = divmod(self.size, SKETCH)
        whole = laps * SKETCH
        folded = signs[:whole].reshape(laps, SKETCH)
        origin = None if self.origin is None else self.scaled(self.origin.ravel())
        sums = np.empty((len(self.layer), SKETCH))
        for values, row in zip(self.layer, sums, strict=True):
            cells = self.scaled(values.ravel())
            cells = cells if origin is None else cells - origin
            row[:] = np.einsum("lk,lk->k", cells[:whole].reshape(laps, SKETCH), folded)
            row[:rest] += cells[whole:] * signs[whole:]
        # Or all small arrays would share the first places.
        return np.roll(sums, rng.integers(SKETCH), axis=1)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        cells = values.astype(self.dtype, copy=False)
        return cells if self.unit == 1 else cells / self.dtype.type(self.unit)

    def measure(self, voters: NDArray[np.intp], directions: np.ndarray) -> tuple[Floats, Floats]:
        """Each client's distance from the voters' centre, and its products with `directions`."""
        if self.size > SKETCH:
            # The mean of the nearer half is several times cheaper than each cell's median.
            sketched = lengths(self.sketches[voters] - median(self.sketches[voters]))
            nearer = voters[np.argsort(sketched, kind="stable")[: len(voters) // 2 + 1]]
            if median(sketched) == 0:
                nearer = nearer[:1]  # Most agree exactly, and a mean of them would be rounded.
            distances, products = self._from_centre(nearer, directions, by_median=False)
            # Whoever knows the seed can hide from the sketch, but then these two disagree.
            if median(distances[voters]) <= 2 * median(sketched) < math.inf:
                # A mean lies nearer to its own members.
                variances = np.full(len(distances), 1 + 1 / len(nearer))
                variances[nearer] = 1 - 1 / len(nearer) or 1
                return distances / np.sqrt(variances), products
        return self._from_centre(voters, directions, by_median=True)

    def _from_centre(
        self, members: NDArray[np.intp], directions: np.ndarray, by_median: bool
    ) -> tuple[Floats, Floats]:
        n = len(self.layer)
        squares, products = np.zeros(n), np.zeros((len(directions), n))
        equal = np.bincount(members, minlength=n) / len(members)
        for run, block in blocks(self.layer, 1 / self.unit, self.origin):
            products += np.einsum("kj,ij->ki", self.scaled(directions[:, run]), block)
            block -= median(block[members]) if by_median else weighted_sum(equal, block)
            squares += np.einsum("ij,ij->i", block, block)
        return np.sqrt(np.where(np.isnan(squares), math.inf, squares)), products


@np.errstate(all="ignore")
def sketch(
    layers: Sequence[Layer], seed: int, origins: Sequence[np.ndarray | None] | None = None
) -> list[Sketched]:
    """The same seed and shapes give the same sketching, so that rounds can be compared."""
    rng = np.random.default_rng(seed)
    pairs = zip(layers, origins or [None] * len(layers), strict=True)
    return [Sketched(layer, origin, rng) for layer, origin in pairs]


@np.errstate(all="ignore")
def survey(
    parts: Sequence[Sketched],
    voters: NDArray[np.intp],
    directions: Sequence[np.ndarray] | None = None,
) -> Survey:
    """The `voters`, three or more, set the centre and the scale. `directions` are in rows."""
    directions = directions or [np.empty((0, part.size)) for part in parts]
    measured = [part.measure(voters, rows) for part, rows in zip(parts, directions, strict=True)]
    distances, products = (np.array(values) for values in zip(*measured, strict=True))
    sizes, units = np.array([(part.size, part.unit) for part in parts]).T
    typical = median(distances.T[voters])
    spreads = typical / np.sqrt(sizes) * units

    # An array on which most clients agree exactly has no scale of its own.
    ratios = np.where(typical[:, None] > 0, distances / typical[:, None], 0)
    ratios /= LAYER_SLACK * np.array([[widening(part.size)] for part in parts])

    usual = usual_spread(spreads, sizes)
    damping = np.minimum(1, LOUDEST * usual / spreads)
    factors = units * damping / usual
    whole = np.hypot.reduce(distances * factors[:, None], axis=0)
    reach = np.array(
        [lengths(part.scaled(rows)) for part, rows in zip(parts, directions, strict=True)]
    )
    return Survey(
        distance=np.where(whole == 0, 0, whole / median(whole[voters])),
        layer_distance=ratios.max(axis=0),
        oddest_layer=ratios.argmax(axis=0),
        spreads=spreads,
        damping=damping,
        products=np.einsum("l,lki->ki", factors**2, products),
        chance=np.hypot.reduce(reach * (factors**2 * typical / np.sqrt(sizes))[:, None], axis=0),
    )


@np.errstate(all="ignore")
def joined(parts: Sequence[Sketched], damping: Floats | None = None) -> Floats:
    """A row for each client, with about the lengths and angles of the whole updates."""
    rows = np.zeros_like(parts[0].sketches)
    for k, part in enumerate(parts):
        rows += part.sketches * part.unit * (1 if damping is None else damping[k])
    largest = float(np.finfo(np.float32).max) / 4
    return np.clip(np.nan_to_num(rows, nan=largest), -largest, largest)


def usual_spread(spreads: Floats, sizes: Floats) -> float:
    """The spread of the median cell, among the arrays that vary."""
    order = [k for k in np.argsort(spreads) if 0 < spreads[k] < math.inf]
    if not order:
        return 1.0
    cells = np.cumsum(sizes[order])
    return float(spreads[order[np.searchsorted(cells, cells[-1] / 2)]])
