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
    Map,
    cell_medians,
    inner,
    lengths,
    median,
    offsets,
    sampled,
    scattered,
    widening,
    working_dtype,
)

# An array that varies more than this many times the usual one is scaled down to that.
LOUDEST = 4.0
# An honest difference gathers in a few arrays, so each may be this much odder than the whole.
LAYER_SLACK = 2.0
# In d cells, about 99% of Gaussian lengths are below 1.5 (a + b / sqrt(d)) times their median.
SCATTER = (0.67, 1.7)
# Cells from which an array's magnitude is read.
MAGNITUDE_SAMPLE = 32
# Within this many powers of two of 1, cells are safe to square as they are.
SAFE_EXPONENT = 20
# Clients whose mean is centre enough.
MOST_AVERAGED = 16


@dataclass(frozen=True)
class Survey:
    #: Each client's distance from the centre, over the median of those distances, and that median.
    distance: Floats
    typical: float
    #: Each array's part in `distance`, which is the root of their sum of squares.
    contributions: Floats
    #: The same distance within each array, in its own scale; and that less the slack.
    ratios: Floats
    layer_distances: Floats
    #: By what to divide `distance`, as honest clients scatter widely in a few cells.
    allowance: float
    #: For each array, the median client's root mean square distance from the centre.
    spreads: Floats
    #: For each array, the centre.
    centres: list[np.ndarray]
    #: For each array, the factor of at most 1 that keeps it from drowning the others.
    damping: Floats
    #: For each direction, its exact inner product with each update, up to one common factor.
    products: Floats
    #: For each direction, the standard deviation that differing at random gives those products.
    chance: Floats


class Sketched:
    """A layer, less its origin, in units in which squares neither overflow nor vanish."""

    @np.errstate(all="ignore")
    def __init__(
        self, layer: Layer, origin: np.ndarray | None, signs: NDArray[np.bool_], turn: int
    ) -> None:
        self.layer, self.origin, self.size = layer, origin, layer[0].size
        self.dtype = working_dtype(layer)
        sample = sampled(layer, MAGNITUDE_SAMPLE).astype(np.float64)
        limit = min(np.finfo(self.dtype).maxexp, 1024) - 8
        exponent = math.frexp(median(np.abs(sample).max(axis=1)))[1]
        self.unit = (
            1.0 if abs(exponent) <= SAFE_EXPONENT else 2.0 ** min(max(exponent, -limit), limit)
        )
        # Turned, or all small arrays would share the first places.
        self.sketches = np.roll(self._sketch(2 * signs.astype(self.dtype) - 1), turn, axis=1)

    def _sketch(self, signs: np.ndarray) -> np.ndarray:
        """A count sketch: cells take random signs, and are summed by their place modulo SKETCH."""
        laps, rest = divmod(self.size, SKETCH)
        whole = laps * SKETCH
        folded = signs[:whole].reshape(laps, SKETCH)
        origin = None if self.origin is None else self.scaled(self.origin)
        sums = np.empty((len(self.layer), SKETCH), self.dtype)
        tails = np.empty((len(self.layer), rest), self.dtype)
        for values, row, tail in zip(self.layer, sums, tails, strict=True):
            cells = self.scaled(values)
            cells = cells if origin is None else cells - origin
            np.einsum("lk,lk->k", cells[:whole].reshape(laps, SKETCH), folded, out=row)
            tail[:] = cells[whole:]
        sums[:, :rest] += tails * signs[whole:]
        return sums

    def unchanged(self) -> NDArray[np.bool_]:
        """The clients that left every cell as it was."""
        found = np.asarray(~self.sketches.any(axis=1))
        for i in np.flatnonzero(found).tolist():
            found[i] = (self.layer[i] == (0 if self.origin is None else self.origin)).all()
        return found

    def scaled(self, values: np.ndarray) -> np.ndarray:
        cells = values.astype(self.dtype, copy=False)
        return cells if self.unit == 1 else cells / self.dtype.type(self.unit)

    @np.errstate(all="ignore")
    def measure(
        self, voters: NDArray[np.intp], directions: np.ndarray
    ) -> tuple[np.ndarray, Floats, Floats]:
        """The voters' centre, each client's distance from it, and its inner products."""
        if self.size > SKETCH:
            # The mean of the nearer half is several times cheaper than each cell's median.
            sketches = self.sketches[voters]
            sketched = lengths(sketches - median(sketches))
            nearer = voters[np.argsort(sketched, kind="stable")[: len(voters) // 2 + 1]]
            nearer = nearer[scattered(len(nearer), MOST_AVERAGED)]
            if median(sketched) == 0:
                nearer = nearer[:1]  # Most agree exactly, and a mean of them would be rounded.
            centre = np.zeros(self.size, self.dtype)
            for i in nearer:
                centre += self.scaled(self.layer[i])
            centre /= len(nearer)
            distances, products = self._from(centre, directions)
            # Whoever knows the seed can hide from the sketch, but then these two disagree.
            if median(distances[voters]) <= 2 * median(sketched) < math.inf:
                # A mean lies nearer to its own members.
                variances = np.full(len(distances), 1 + 1 / len(nearer))
                variances[nearer] = 1 - 1 / len(nearer) or 1
                return centre * self.dtype.type(self.unit), distances / np.sqrt(variances), products
        centre = cell_medians([self.layer[i] for i in voters])
        return centre, *self._from(self.scaled(centre), directions)

    def _from(self, centre: np.ndarray, directions: np.ndarray) -> tuple[Floats, Floats]:
        directions = self.scaled(directions)
        change = centre if self.origin is None else centre - self.scaled(self.origin)
        of_centre = np.einsum("kj,j->k", directions, change, dtype=np.float64, casting="same_kind")
        squares, products = np.zeros(len(self.layer)), np.tile(of_centre[:, None], len(self.layer))
        for clients, run, block in offsets(self.layer, centre, self.unit):
            squares[clients] += inner(block, block)
            products[:, clients] += inner(block, directions[:, None, run])
        return np.sqrt(np.where(np.isnan(squares), math.inf, squares)), products


def sketch(
    layers: Sequence[Layer], seed: int, origins: Sequence[np.ndarray | None], each: Map = map
) -> list[Sketched]:
    """The same seed and shapes give the same sketching, so that rounds can be compared."""
    rng = np.random.default_rng(seed)
    draws = [
        (rng.integers(2, size=layer[0].size, dtype=bool), rng.integers(SKETCH)) for layer in layers
    ]
    return list(each(Sketched, layers, origins, *zip(*draws, strict=True)))


def abstentions(parts: Sequence[Sketched]) -> NDArray[np.bool_]:
    """For each array, the clients that leave it as it was and train another."""
    unchanged = np.array([part.unchanged() for part in parts])
    return unchanged & ~unchanged.all(axis=0)


@np.errstate(all="ignore")
def survey(
    parts: Sequence[Sketched],
    voters: NDArray[np.intp],
    directions: Sequence[np.ndarray],
    excused: NDArray[np.bool_],
    each: Map = map,
) -> Survey:
    """The `voters`, three or more, set the centre and the scale. `directions` are in rows.

    In an array from which it is `excused`, a client is taken to be like the median one. It still
    counts towards the scale there, as the hostile could be most of the others.
    """
    measured = each(lambda part, rows: part.measure(voters, rows), parts, directions)
    centres, *rest = zip(*measured, strict=True)
    distances, products = map(np.array, rest)
    sizes, units = np.array([(part.size, part.unit) for part in parts]).T
    typical = median(distances.T[voters])
    spreads = typical / np.sqrt(sizes) * units
    distances = np.where(excused, np.minimum(distances, typical[:, None]), distances)
    products = np.where(excused[:, None], median(products.T[voters]).T[..., None], products)

    # An array on which most clients agree exactly has no scale of its own.
    ratios = np.where(typical[:, None] > 0, distances / typical[:, None], 0)
    slack = LAYER_SLACK * np.array([[widening(part.size)] for part in parts])

    usual = usual_spread(spreads, sizes)
    damping = np.minimum(1, LOUDEST * usual / spreads)
    factors = units * damping / usual
    contributions = distances * factors[:, None]
    whole = np.hypot.reduce(contributions, axis=0)
    reach = np.array(
        [lengths(part.scaled(rows)) for part, rows in zip(parts, directions, strict=True)]
    )
    return Survey(
        distance=np.where(whole == 0, 0, whole / median(whole[voters])),
        typical=float(median(whole[voters]) * usual),
        contributions=np.where(whole == 0, 0, contributions / median(whole[voters])),
        ratios=ratios,
        layer_distances=ratios / slack,
        allowance=max(1, SCATTER[0] + SCATTER[1] / math.sqrt(sizes.sum())),
        spreads=spreads,
        centres=list(centres),
        damping=damping,
        products=np.einsum("l,lki->ki", factors**2, products),
        chance=np.hypot.reduce(reach * (factors**2 * typical / np.sqrt(sizes))[:, None], axis=0),
    )


@np.errstate(all="ignore")
def joined(
    parts: Sequence[Sketched], damping: Floats | None = None, excused: np.ndarray | None = None
) -> Floats:
    """A row for each client, with about the lengths and angles of the whole updates."""
    rows = np.zeros(parts[0].sketches.shape)
    for k, part in enumerate(parts):
        own = part.sketches.astype(np.float64)
        if excused is not None and excused[k].any():
            own = np.where(excused[k, :, None], median(own), own)
        rows += own * (part.unit * (1 if damping is None else damping[k]))
    largest = float(np.finfo(np.float32).max) / 4
    return np.clip(np.nan_to_num(rows, nan=largest), -largest, largest)


def usual_spread(spreads: Floats, sizes: Floats) -> float:
    """The spread of the median cell, among the arrays that vary."""
    order = [k for k in np.argsort(spreads) if 0 < spreads[k] < math.inf]
    if not order:
        return 1.0
    cells = np.cumsum(sizes[order])
    return float(spreads[order[np.searchsorted(cells, cells[-1] / 2)]])
