"""The set of inputs that an attacker may choose from."""

import numpy as np

from robustcore._common.checks import Floats, choice, number
from robustcore._input.labelled import Box, box_limits

NORMS = ("linf", "l2")


class Ball:
    """A ball around each example, cut by a box. Offsets from the centres are flat rows."""

    def __init__(self, centres: Floats, radius: float, norm: str, box: Box | None) -> None:
        self.centres = centres
        self.radius = number(radius, "radius", 0)
        self.round = choice(norm, "norm", NORMS) == "l2"
        self._box = box_limits(box, centres)
        low, high = ((end - centres).reshape(len(centres), -1) for end in self._box)
        # Either ball lies in the cube of its radius, so the limits on an offset are finite.
        self._low, self._high = np.maximum(low, -self.radius), np.minimum(high, self.radius)

    def zero(self) -> Floats:
        return np.zeros_like(self._low)

    def inputs(self, offsets: Floats) -> Floats:
        # Rounding in the sum could step just outside the box.
        return np.clip(self.centres + offsets.reshape(self.centres.shape), *self._box)

    def ascent(self, gradient: Floats) -> Floats:
        """The steepest direction of unit norm; zero where the gradient is zero."""
        return _unit_rows(gradient) if self.round else np.sign(gradient)

    def farthest(self, gradient: Floats) -> Floats:
        """The offset that has the largest inner product with `gradient`."""
        if self.round:
            return self._stretch(_unit_rows(gradient), np.full((len(gradient), 1), np.inf))
        return self.project(self.radius * np.sign(gradient))

    def project(self, offsets: Floats) -> Floats:
        """The nearest allowed offset, in Euclidean distance."""
        if not self.round:
            return np.clip(offsets, self._low, self._high)
        direction = _unit_rows(offsets)
        return self._stretch(direction, (direction * offsets).sum(axis=1, keepdims=True))

    def random(self, rng: np.random.Generator) -> Floats:
        """A uniform draw from the ball, projected into the box."""
        n, d = self._low.shape
        if not self.round:
            return self.project(self.radius * rng.uniform(-1, 1, (n, d)))
        lengths = self.radius * rng.random((n, 1)) ** (1 / d)
        return self._stretch(_unit_rows(rng.standard_normal((n, d))), lengths)

    def _stretch(self, direction: Floats, limit: Floats) -> Floats:
        """`clip(t * direction)` for the largest `t <= limit` that stays in the L2 ball.

        Scaling once and then clipping would waste the length that the box cut off. Each round
        hands that length to the coordinates that are still free, until no more reach the box.
        """
        if self.radius == 0:
            return self.zero()
        room = np.where(direction > 0, self._high, -self._low) / self.radius
        size, limit = np.abs(direction), limit / self.radius
        t = np.minimum(limit, 1.0)
        stopped = np.zeros(size.shape, dtype=bool)
        while (reached := (t * size > room) & ~stopped).any():
            stopped |= reached
            spare = 1 - (room**2).sum(axis=1, where=stopped, keepdims=True)
            free = np.sqrt((size**2).sum(axis=1, where=~stopped, keepdims=True))
            wanted = np.divide(np.sqrt(spare.clip(0)), free, out=t.copy(), where=free > 0)
            t = np.clip(wanted, t, limit)
        return np.clip(self.radius * (t * direction), self._low, self._high)


def _unit_rows(rows: Floats) -> Floats:
    """Rows of unit length; a zero row stays zero. No constant is added to the length."""
    peak = np.abs(rows).max(axis=1, keepdims=True)
    scaled = rows / np.where(peak > 0, peak, 1)  # so that squares neither vanish nor overflow
    return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1)
