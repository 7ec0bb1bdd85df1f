"""Depth regions in the plane.

The region of depth k is the intersection of the closed halfplanes that leave out fewer than k
rows. Few of those matter. So start from a box, and while some vertex is too shallow, cut it off
along the lines through pairs of rows that flank its emptiest halfplane.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from robustcore import _robustcore
from robustcore._common.checks import Floats, number
from robustcore._common.progress import progress
from robustcore._input.arrays import finite_array
from robustcore.depth._flat import find_flat
from robustcore.depth._frame import Cloud, Frame
from robustcore.depth._polygon import Line, Polygon, corners

# A level that was computed as k / n must not round up to k + 1 rows.
_LEVEL_ROUNDING = 1e-12
# Far more than the search for the top takes, unless ties stall it.
_MOST_HALVINGS = 64
# Multiples of a vertex's slack with which to look for a cut.
_BLURS = (1, 2**10, 2**20)
_ANTICLOCKWISE = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])


def depth_contours(X: ArrayLike, levels: ArrayLike) -> list[Floats]:
    """For each level, the convex polygon of the points whose Tukey depth is at least that.

    Time is not linear in the rows: each edge costs a few passes over them, and ten times the rows
    give about 2.5 times the edges. Past about 100,000 rows, pass a sample. Memory is linear.

    Parameters
    ----------
    X : array_like of shape (n, 2)
        The rows. All cells must be finite.
    levels : float or array_like of shape (m,)
        Depths, as shares in (0, 1]. Any level up to 1/n gives the convex hull.

    Returns
    -------
    list of m ndarrays of shape (n_vertices, 2)
        Each region's vertices, anticlockwise, with the first not repeated. A segment has two
        and a point has one. A level that no point reaches has none.

    Examples
    --------
    >>> from robustcore.depth import depth_contours
    >>> grid = [(x, y) for x in range(3) for y in range(3)]
    >>> hull, centre, nothing = depth_contours(grid, [1 / 9, 5 / 9, 6 / 9])
    >>> hull
    array([[0., 0.],
           [2., 0.],
           [2., 2.],
           [0., 2.]])
    >>> centre, len(nothing)
    (array([[1., 1.]]), 0)
    """
    frame = Frame(X)
    n, d = frame.data.shape
    if d != 2:
        raise ValueError(f"X must have 2 columns for contours, but has {d}")
    shares = finite_array(levels, "levels", (0, 1)).reshape(-1)
    counts = [
        math.ceil(number(share, "levels", 0, 1, "(]") * n * (1 - _LEVEL_ROUNDING))
        for share in shares
    ]
    if flat := find_flat(frame.rows):
        line = frame.rows.columns(flat.columns or [0])
        return [frame.data[_interval(line, count)] for count in counts]

    with open_plane(frame, [0, 1]) as plane:
        regions = {count: plane.corners(plane.region(count, plane.box())) for count in set(counts)}
    return [frame.restore(regions[count]) for count in counts]


def _interval(line: Cloud, count: int) -> list[int]:
    """The rows at the ends of a region on a line."""
    ends = np.argsort(line.values, axis=None)[[count - 1, -count]].tolist()
    (low, high), slack = line.values[ends, 0], line.slack[ends].sum()
    if low - high > slack:
        return []
    return ends if high - low > slack else ends[:1]


@contextmanager
def open_plane(frame: Frame, columns: list[int]) -> Iterator["Plane"]:
    """A `Plane` that shows its progress."""
    with progress("depth regions", None, "vertices") as show:
        yield Plane(frame, columns, show)


class Plane:
    """Two columns of a frame, in which the rows are not all on one line."""

    def __init__(self, frame: Frame, columns: list[int], show: Callable[[int], None]) -> None:
        self._frame, self._columns = frame, columns
        self._show, self._vertices_tried = show, itertools.count(1)
        self._n, self._packed = len(frame.data), frame.rows.columns(columns)
        # NumPy is several times faster on two long columns than on many short rows.
        self._rows = Cloud(*map(np.asfortranarray, self._packed))

    def box(self) -> Polygon:
        """The least rectangle that holds the rows."""
        (left, bottom), (right, top) = self._rows.values.min(axis=0), self._rows.values.max(axis=0)
        vertices = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
        return Polygon(vertices, list(self._sides(1)))

    def region(self, count: int, within: Polygon) -> Polygon:
        """The points of depth `count` or more, given a polygon that holds them all."""
        polygon = self._clip(within, self._sides(count))
        tried: set[tuple[float, ...]] = set()
        while pending := set(map(tuple, polygon.vertices.tolist())) - tried:
            for vertex in sorted(pending):
                tried.add(vertex)
                polygon = self._cut_off(vertex, polygon, count)
                self._show(next(self._vertices_tried))
        return polygon

    def _cut_off(self, vertex: tuple[float, ...], polygon: Polygon, count: int) -> Polygon:
        """`polygon` without `vertex`, if that is too shallow."""
        values, slack = self._cloud(np.array([vertex]))
        # The emptiest halfplane may exclude the vertex by a hair, and its cuts then miss. With
        # more slack the search passes over such halfplanes and finds one with room to spare.
        for blur in _BLURS:
            if not (polygon.vertices == vertex).all(axis=1).any():
                break
            depth, normal = _robustcore.shallowest_direction((values, blur * slack), self._packed)
            if depth >= count:
                break
            polygon = self._clip(polygon, self._cuts(normal, count))
        return polygon

    def deepest_region(self) -> Polygon:
        count, stride = self._depth_near_the_top(), 1
        polygon = self.region(count, within=self.box())
        while stride:
            smaller = self.region(min(count + stride, self._n), within=polygon)
            if len(smaller.vertices) and count + stride <= self._n:
                polygon, count, stride = smaller, count + stride, 2 * stride
            else:
                stride //= 2
        return polygon

    def _depth_near_the_top(self) -> int:
        """A depth that some point has. Cutting at a polygon's middle closes in on it quickly."""
        polygon, reached = self.box(), 1
        for _ in range(_MOST_HALVINGS):
            middle = self._cloud(polygon.vertices.mean(axis=0, keepdims=True))
            depth, normal = _robustcore.shallowest_direction(middle, self._packed)
            reached = max(reached, depth)
            deeper = min(reached + 1, self._n)
            polygon = self._clip(polygon, [*self._sides(deeper), *self._cuts(normal, deeper)])
            if len(polygon.vertices) < 3:
                break
        return reached

    def corners(self, polygon: Polygon) -> Floats:
        """The polygon's distinct corners, from the lowest of the leftmost."""
        vertices = corners(self._cloud(polygon.vertices))
        first = np.lexsort(vertices.T[::-1])[:1]
        return np.roll(vertices, -first.sum(), axis=0)

    def _cloud(self, values: Floats) -> Cloud:
        return Cloud(values, self._frame.slack_at(values, self._columns))

    def _clip(self, polygon: Polygon, lines: Iterable[Line]) -> Polygon:
        for line in lines:
            polygon = polygon.clip(line, self._cloud(polygon.vertices).slack)
        return polygon

    def _sides(self, count: int) -> Iterator[Line]:
        for direction in _ANTICLOCKWISE:
            heights = self._rows.values @ [direction[1], -direction[0]]
            yield Line.along(direction, self._rows.take([_kth_highest(heights, count)]))

    def _cuts(self, normal: list[float], count: int) -> Iterator[Line]:
        """Two lines that keep the whole region, and drop all that is too far along `normal`."""
        x, y = normal
        # The boundary through this row has fewer than `count` rows beyond it, and still has as
        # it turns about the row, either way, until it meets another.
        hinge = _kth_highest(self._rows.values @ [x, y], count)
        offsets = self._rows.values - self._rows.values[hinge]
        apart = np.abs(offsets) > self._rows.slack + self._rows.slack[hinge]
        others = np.flatnonzero(apart[:, 0] | apart[:, 1])
        heights, sideways = (offsets @ [x, y])[others], (offsets @ [-y, x])[others]
        with np.errstate(divide="ignore", over="ignore"):
            cotangents = sideways / heights
        for met, sense in ((cotangents.argmax(), 1), (cotangents.argmin(), -1)):
            ends = [hinge, int(others[met])][:: -sense if np.signbit(heights[met]) else sense]
            yield self._made_safe(Line.between(self._rows.take(ends)), count)

    def _made_safe(self, line: Line, count: int) -> Line:
        """`line`, moved outwards if a tie or rounding has left `count` rows or more beyond it."""
        beyond, doubt = line.overshoot(self._rows)
        if np.count_nonzero(beyond > doubt) < count:
            return line
        return line.through(self._rows.take([_kth_highest(beyond - doubt, count)]))


def _kth_highest(heights: Floats, k: int) -> int:
    return int(np.argpartition(heights, -k)[-k])
