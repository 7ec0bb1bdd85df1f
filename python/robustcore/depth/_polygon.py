"""Convex polygons whose edges lie on lines through rows."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from robustcore._common.checks import Floats
from robustcore.depth._frame import Cloud

Exact = tuple[Fraction, Fraction]


def _exact(point: Floats) -> Exact:
    return Fraction(point[0]), Fraction(point[1])


def _cross(a: Exact, b: Exact) -> Fraction:
    return a[0] * b[1] - a[1] * b[0]


@dataclass(frozen=True, eq=False)
class Line:
    """A directed line. Its left side, with the line itself, is the inside."""

    # The one or two points that it was drawn through, the better known first.
    anchors: Cloud
    exact_direction: Exact
    direction: Floats
    direction_slack: Floats

    @classmethod
    def between(cls, ends: Cloud) -> "Line":
        """From the first of two points to the second."""
        (x0, y0), (x1, y1) = map(_exact, ends.values)
        step = ends.values[1] - ends.values[0]
        size, anchors = np.abs(step).max(), ends.take(ends.slack.max(axis=1).argsort())
        return cls(anchors, (x1 - x0, y1 - y0), step / size, ends.slack.sum(axis=0) / size)

    @classmethod
    def along(cls, direction: Floats, point: Cloud) -> "Line":
        return cls(point, _exact(direction), direction, np.zeros(2))

    def through(self, point: Cloud) -> "Line":
        return replace(self, anchors=point)

    def overshoot(self, points: Cloud) -> tuple[Floats, Floats]:
        """How far outside each point is, and how much of that may be rounding."""
        offsets, (dx, dy) = points.values - self.anchors.values[0], self.direction
        slack = (points.slack + self.anchors.slack[0]) @ np.abs([dy, dx])
        return offsets @ [dy, -dx], slack + np.abs(offsets) @ self.direction_slack[::-1]

    def crossing(self, other: "Line", ends: Floats) -> Floats:
        """Where `other` crosses this line between its points `ends`, rounded only once."""
        # Lines that meet at a row at a narrow angle would, as rounded, cross well away from it.
        for anchors, line in ((self.anchors, other), (other.anchors, self)):
            beyond, doubt = line.overshoot(anchors)
            above, below = anchors.values + anchors.slack, anchors.values - anchors.slack
            between = ((above >= ends.min(axis=0)) & (below <= ends.max(axis=0))).all(axis=1)
            if (on_both := between & (np.abs(beyond) <= doubt)).any():
                return anchors.values[on_both.argmax()]
        x, y = _exact(self.anchors.values[0])
        other_x, other_y = _exact(other.anchors.values[0])
        turn = _cross(self.exact_direction, other.exact_direction)
        if turn == 0:
            return ends.mean(axis=0)
        t = _cross((other_x - x, other_y - y), other.exact_direction) / turn
        point = x + t * self.exact_direction[0], y + t * self.exact_direction[1]
        bounds = zip(point, ends.min(axis=0).tolist(), ends.max(axis=0).tolist(), strict=True)
        return np.array([float(min(max(at, low), high)) for at, low, high in bounds])


@dataclass(frozen=True, eq=False)
class Polygon:
    """Anticlockwise vertices, and the edge that leaves each. There may be 0, 1 or 2 of them."""

    vertices: Floats
    edges: list[Line]

    def clip(self, line: Line, slack: Floats) -> "Polygon":
        """The part inside `line`. Vertices within their `slack` of it stay where they are."""
        beyond, doubt = line.overshoot(Cloud(self.vertices, slack))
        outside, inside = beyond > doubt, beyond < -doubt
        if not outside.any():
            return self
        if outside.all():
            return Polygon(self.vertices[:0], [])
        # One run of vertices goes: the one around the farthest.
        order = np.roll(np.arange(len(outside)), -int((beyond - doubt).argmax()))
        staying = np.flatnonzero(~outside[order])
        kept = order[staying[0] : staying[-1] + 1]
        first, last = int(kept[0]), int(kept[-1])
        vertices, edges = [self.vertices[kept]], [self.edges[i] for i in kept]
        if inside[last]:
            vertices.append(self._crossing(last, line))
            edges.append(line)
        else:
            edges[-1] = line
        if len(outside) == 2:
            edges[-1] = self.edges[first - 1]
        elif inside[first]:
            vertices.append(self._crossing(first - 1, line))
            edges.append(self.edges[first - 1])
        return Polygon(np.vstack(vertices), edges)

    def _crossing(self, edge: int, line: Line) -> Floats:
        ends = self.vertices.take([edge, edge + 1], axis=0, mode="wrap")
        return self.edges[edge].crossing(line, ends)


def corners(vertices: Cloud) -> Floats:
    """The vertices of a convex polygon, less those that only rounding sets apart."""
    kept = list(range(len(vertices.values)))
    for vertex in kept.copy():
        at = kept.index(vertex)
        if len(kept) > 1 and _lies_between(
            vertices, kept[at - 1], vertex, kept[(at + 1) % len(kept)]
        ):
            kept.remove(vertex)
    return vertices.values[kept]


def _lies_between(points: Cloud, before: int, middle: int, after: int) -> bool:
    ends, point = points.take([before, after]), points.take([middle])
    low, high = (ends.values - ends.slack).min(axis=0), (ends.values + ends.slack).max(axis=0)
    if (point.values + point.slack < low).any() or (point.values - point.slack > high).any():
        return False
    if (ends.values[0] == ends.values[1]).all():
        return True
    beyond, doubt = Line.between(ends).overshoot(point)
    return bool(abs(beyond[0]) <= doubt[0])


def centroid(vertices: Floats) -> Floats:
    """The centre of mass of a polygon, a segment or a point."""
    points = [_exact(vertex) for vertex in vertices]
    edges = list(zip(points, points[1:] + points[:1], strict=True))
    area = sum(_cross(a, b) for a, b in edges)
    if area == 0:
        return vertices.mean(axis=0)
    moments = (sum((a[c] + b[c]) * _cross(a, b) for a, b in edges) for c in (0, 1))
    return np.array([float(moment / (3 * area)) for moment in moments])
