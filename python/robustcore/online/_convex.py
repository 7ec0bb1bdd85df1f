"""Online convex optimisation on a simplex, a ball or a box."""

import numpy as np

from robustcore._common.checks import Floats, choice
from robustcore.online import _geometry
from robustcore.online._domains import Ball, Box, Simplex
from robustcore.online._learner import Learner

Domain = Simplex | Ball | Box


def _geometry_of(domain: Domain, regularizer: str | None) -> _geometry.Geometry:
    if regularizer is None:
        regularizer = "entropy" if isinstance(domain, Simplex) else "euclidean"
    entropy = choice(regularizer, "regularizer", ("entropy", "euclidean")) == "entropy"
    match domain:
        case Simplex() if entropy:
            return _geometry.EntropicSimplex(np.ones(domain.dim))
        case Simplex():
            return _geometry.EuclideanSimplex(domain.dim)
        case Ball():
            return _geometry.EntropicBall(domain) if entropy else _geometry.EuclideanBall(domain)
        case Box():
            return _geometry.EntropicBox(domain) if entropy else _geometry.EuclideanBox(domain)
    raise TypeError(f"domain must be a Simplex, a Ball or a Box, not {type(domain).__name__}")


class _ConvexLearner(Learner):
    def __init__(
        self,
        domain: Domain,
        *,
        regularizer: str | None = None,
        horizon: int | None = None,
        eta: float | None = None,
    ) -> None:
        super().__init__(_geometry_of(domain, regularizer), horizon, eta)
        self._domain = domain

    @property
    def point(self) -> Floats:
        """The point of the domain to play in this round."""
        point = self._geometry.origin + self._point
        if isinstance(self._domain, Box):  # adding the centre can round past an end
            return np.clip(point, self._domain.low, self._domain.high)
        return point


class FollowTheRegularizedLeader(_ConvexLearner):
    """Play the point that minimises ``eta * total loss + regularizer``.

    For a convex loss, pass its gradient at `point` to `update`. `regret` is then an upper bound on
    the regret in the convex losses.

    Parameters
    ----------
    domain : Simplex, Ball or Box
        The set to play in. The first point is its centre.
    regularizer : {"entropy", "euclidean"}, optional
        By default entropy on a simplex, and Euclidean on a ball or a box.
    horizon : int, optional
        The number of rounds to tune the rate for. It assumes losses in [0, 1] on a simplex, of
        norm at most 1 on a ball, and in [-1, 1] on a box.
    eta : float, optional
        A fixed learning rate, in place of `horizon`. With neither, the rate adapts to losses of
        any scale.

    Examples
    --------
    >>> learner = FollowTheRegularizedLeader(Ball(2), eta=0.1)
    >>> for _ in range(100):
    ...     paid = learner.update(learner.point - [3.0, 4.0])  # half the squared distance to (3, 4)
    >>> learner.point
    array([0.6, 0.8])
    """


class MirrorDescent(_ConvexLearner):
    """Step against each loss from the current point, and project back on the domain.

    With the Euclidean regulariser this is projected gradient descent. It forgets how hard it was
    pushed against the boundary, and so leaves it sooner than `FollowTheRegularizedLeader`. With
    entropy the two play the same points. When an adaptive rate falls, the point is drawn toward
    the centre by the same factor (dual stabilisation), which keeps the regret bound valid.

    Parameters
    ----------
    domain, regularizer, horizon, eta
        As for `FollowTheRegularizedLeader`.

    Examples
    --------
    >>> learner = MirrorDescent(Box([0, 0], [1, 1]), eta=0.25)
    >>> for gradient in [8, -1], [-1, -1]:
    ...     paid = learner.update(gradient)
    >>> learner.point
    array([0.25, 1.  ])
    """

    def _kept_pull(self) -> Floats:
        return self._geometry.after_projection(self._pull, self._point, self._eta)
