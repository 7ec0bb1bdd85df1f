"""A search for a deep point in three dimensions or more.

It is a level method. Every shallow halfspace that was found at any point is remembered, and
together they bound depth from above everywhere. The next point is the one nearest to the best so
far at which that bound is higher.
"""

import numpy as np
from numpy.typing import NDArray

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._common.progress import counted
from robustcore.depth._approximate import Whitening, first_normals, outwards
from robustcore.depth._exact import exact_counts, is_cheap
from robustcore.depth._frame import Cloud

_ROUNDS = 60
_FIRST_DIRECTIONS = 64
# At each point, this many of the emptiest known halfspaces are refined, with this many turns.
_PROBES, _TURNS = 3, 18
# This many points, and as many rows, are compared at the end: exactly, or with this many turns.
_FINALISTS, _FINAL_TURNS = 4, 90
# Order statistics kept for each direction, which bounds memory.
_MOST_RANKS = 1 << 14
# In rows: the search ends when no point could be even this far inside the next level.
_LEAST_AMBITION = 0.01
# A step this many times longer than its worst violation means that the constraints conflict.
_LONGEST_STEP = 1e5


def deepest_found(start: Cloud, rows: Cloud, seed: int, n_threads: int) -> Floats:
    rng = np.random.default_rng(seed)
    whitening = Whitening(rows)
    white = whitening.apply(rows)
    bound = _DepthBound(white)
    bound.add(first_normals(white, whitening, _FIRST_DIRECTIONS, rng))

    origin = whitening.apply(start)

    def probe(points: Cloud, turns: int) -> None:
        for index in range(len(points.values)):
            point = whitening.apply(points.take([index]))
            # A step can overshoot, which the halfspace that faces the same way shows first.
            onwards = outwards(point.values - origin.values)
            starts = np.vstack([bound.emptiest_normals(point, _PROBES), onwards])
            copies, turn_seed = point.take([0] * len(starts)), int(rng.integers(2**63))
            found = _robustcore.refine_directions(
                copies, white, starts, turns, turn_seed, n_threads
            )
            bound.add(found[1])

    def deepest(points: Cloud, count: int) -> Cloud:
        return points.take(np.argsort(-bound.at(whitening.apply(points)), kind="stable")[:count])

    # With ties the deepest region can be a single row, on which no step would ever land.
    visited = _join(start, deepest(rows, 1))
    probe(visited, _TURNS)
    ambition = bound.ranks / 100
    for _ in counted("tukey_median", _ROUNDS, "rounds"):
        seen = whitening.apply(visited)
        depths = bound.at(seen)
        best = int(depths.argmax())
        step = bound.step_to_level(seen.values[best], depths[best] + 1 + ambition)
        if step is None:
            if ambition < _LEAST_AMBITION:
                break
            ambition /= 4
            continue
        point = Cloud(whitening.undo(seen.values[[best]] + step), start.slack)
        visited = _join(visited, point)
        probe(point, _TURNS)
        old, new = bound.at(whitening.apply(visited.take([best, -1])))
        ambition = ambition * 1.5 if new > old else max(ambition / 2, min(ambition, 0.5))

    # The bound flatters the points that it chose, so the best few get a harder look.
    finalists = _join(start, deepest(visited, _FINALISTS), deepest(rows, _FINALISTS))
    if is_cheap(rows):
        return finalists.values[exact_counts(finalists, rows, n_threads).argmax()]
    probe(finalists, _FINAL_TURNS)
    return deepest(finalists, 1).values[0]


def _join(*clouds: Cloud) -> Cloud:
    return Cloud(*map(np.vstack, zip(*clouds, strict=True)))


class _DepthBound:
    """An upper bound on depth, from the rows' sorted heights along some unit normals."""

    def __init__(self, rows: Cloud) -> None:
        self._rows = rows
        self._stride = -(-len(rows.values) // _MOST_RANKS)
        self.ranks = len(rows.values[:: self._stride])
        self._normals = np.empty((0, rows.values.shape[1]))
        self._heights: list[Floats] = []

    def add(self, normals: Floats) -> None:
        for normal in normals:
            heights = np.sort(self._rows.values @ normal)
            self._heights += [heights[:: self._stride].copy(), -heights[:: -self._stride]]
            self._normals = np.vstack([self._normals, normal, -normal])

    def at(self, points: Cloud) -> NDArray[np.intp]:
        least = np.full(len(points.values), self.ranks)
        for index in range(len(self._normals)):
            least = np.minimum(least, self._counts(points, index))
        return least

    def emptiest_normals(self, point: Cloud, count: int) -> Floats:
        counts = [self._counts(point, index)[0] for index in range(len(self._normals))]
        return self._normals[np.argsort(counts, kind="stable")[:count]]

    def step_to_level(self, point: Floats, level: float) -> Floats | None:
        """The shortest step after which the bound reaches `level`, if there is one."""
        from scipy.optimize import nnls

        whole, part = int(level), level % 1
        if whole >= self.ranks:
            return None
        ceilings = [(1 - part) * h[-whole] + part * h[-whole - 1] for h in self._heights]
        excess = self._normals @ point - ceilings
        worst = excess.max()
        if worst <= 0:
            return None
        # Least distance under linear constraints is dual to non-negative least squares.
        system = np.vstack([-self._normals.T, np.maximum(excess, -_LONGEST_STEP * worst) / worst])
        target = np.append(np.zeros(len(point)), 1)
        try:
            residual = system @ nnls(system, target)[0] - target
        except RuntimeError:  # out of iterations, on constraints that barely agree
            return None
        if -residual[-1] < _LONGEST_STEP**-2:
            return None
        return residual[:-1] / -residual[-1] * worst

    def _counts(self, points: Cloud, index: int) -> NDArray[np.intp]:
        normal = self._normals[index]
        lowest = points.values @ normal - 2 * (points.slack @ np.abs(normal))
        return self.ranks - self._heights[index].searchsorted(lowest)
