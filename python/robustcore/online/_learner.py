"""The loop that every learner shares.

A learner plays the point x that minimises <pull, x> + R(x) / eta, where `pull` sums the losses.
A round's gap is what the learner paid, less the rise of that minimum. If eta never grows, the
minima telescope, and the regret against any u is at most R(u) / eta plus the sum of the gaps.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._stored import Stored
from robustcore.online._geometry import Geometry
from robustcore.online._history import Recorder, RegretHistory, Sample

MIN_RATE, MAX_RATE = 1e-100, 1e100
MAX_HORIZON = 10**30


class Learner(Stored):
    """What all learners have in common. Use it for annotations, and build one of its subclasses."""

    def __init__(self, geometry: Geometry, horizon: int | None, eta: float | None) -> None:
        if horizon is not None and eta is not None:
            raise ValueError("pass horizon or eta, not both: horizon only serves to choose eta")
        self._geometry = geometry
        self._max_penalty = geometry.max_penalty or 1.0  # in a one-point domain any rate will do
        self._adaptive = horizon is None and eta is None
        if horizon is not None:
            variance = integer(horizon, "horizon", 1, MAX_HORIZON) * geometry.unit_variance
            self._eta = math.sqrt(2 * self._max_penalty / variance)
        else:
            self._eta = math.inf if eta is None else number(eta, "eta", MIN_RATE, MAX_RATE)
        self._point = geometry.start
        self._minimum = 0.0
        self._pull = np.zeros_like(geometry.start)
        self._total_losses = np.zeros_like(geometry.start)
        self._paid = 0.0
        self._gaps = 0.0
        self._rounds = 0
        self._recorder = Recorder(self._sample())

    def update(self, losses: ArrayLike) -> float:
        """Pay for the current point, then move.

        Parameters
        ----------
        losses : array_like
            This round's linear loss, shaped like the point: one loss for each action, the gradient
            of a convex loss at the point, or a symmetric matrix. If it is refused, the learner
            stays as it was.

        Returns
        -------
        float
            The loss paid: the inner product of `losses` and the point before it moved.
        """
        geometry = self._geometry
        given = geometry.read(losses, "losses")
        charge = float(np.vdot(given, geometry.origin + self._point))
        loss = geometry.centered(given)
        paid = float(np.vdot(loss, self._point))

        pull = self._kept_pull()
        if self._adaptive:
            self._gaps += max(paid - self._rise(pull, loss), 0.0)
            # AdaHedge's rule, which keeps the two terms of the bound equal.
            has_scale = self._gaps * MAX_RATE > self._max_penalty
            self._eta = self._max_penalty / self._gaps if has_scale else math.inf
        else:
            self._gaps += self._eta * geometry.variance(loss) / 2
        self._pull = pull + loss
        if self._eta < math.inf:
            self._point, self._minimum = geometry.leader(self._pull, self._eta)

        self._total_losses += loss
        self._paid += paid
        self._rounds += 1
        if self._rounds % self._recorder.stride == 0:
            self._recorder.add(self._sample())
        return charge

    @property
    def rounds(self) -> int:
        """The number of updates so far."""
        return self._rounds

    @property
    def eta(self) -> float:
        """The learning rate. An adaptive one is infinite until a loss tells two points apart."""
        return self._eta

    @property
    def regret(self) -> float:
        """The total loss paid, less that of the best fixed point in hindsight."""
        return self._sample()[1]

    @property
    def regret_bound(self) -> float:
        """A proven upper bound on `regret`, for the losses seen so far, whatever their size."""
        return self._sample()[2]

    @property
    def history(self) -> RegretHistory:
        """`regret` and `regret_bound` over time, thinned to at most 1,024 rounds."""
        return self._recorder.history(self._sample())

    def regret_against(self, comparator: ArrayLike) -> float:
        """The total loss paid, less that of playing the point `comparator` in every round."""
        return self._regret(self._read_point(comparator))

    def regret_bound_against(self, comparator: ArrayLike) -> float:
        """A proven upper bound on ``regret_against(comparator)``.

        It is smaller for a comparator near the first point played: for multiplicative weights it
        grows with KL(comparator || prior).
        """
        return self._bound(self._read_point(comparator))

    def __repr__(self) -> str:
        rounds, regret, bound = self._sample()
        return f"<{type(self).__name__} after {rounds} rounds: regret {regret:.4g} <= {bound:.4g}>"

    def _kept_pull(self) -> Floats:
        """What the learner carries over from earlier rounds."""
        return self._pull

    def _rise(self, pull: Floats, loss: Floats) -> float:
        """How much `loss` raises the regularised minimum, at the current rate."""
        if self._eta == math.inf:
            return float(np.vdot(loss, self._geometry.best(loss)))
        # The kept pull has the same leader as the full one, so its minimum needs no new solve.
        before = float(np.vdot(pull - self._pull, self._point)) + self._minimum
        return self._geometry.leader(pull + loss, self._eta)[1] - before

    def _read_point(self, comparator: ArrayLike) -> Floats:
        point = self._geometry.read(comparator, "comparator") - self._geometry.origin
        if not self._geometry.contains(point):
            raise ValueError(f"comparator must be {self._geometry.region}")
        return point

    def _regret(self, point: Floats) -> float:
        return self._paid - float(np.vdot(self._total_losses, point))

    def _bound(self, point: Floats) -> float:
        return self._geometry.penalty(point) / self._eta + self._gaps

    def _sample(self) -> Sample:
        best = self._geometry.best(self._total_losses)
        return self._rounds, self._regret(best), self._bound(best)
