"""Multiplicative weights, for vectors and for matrices."""

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer
from robustcore._input.arrays import finite_array
from robustcore.online._geometry import DensityMatrices, EntropicSimplex
from robustcore.online._learner import Learner


class MultiplicativeWeights(Learner):
    """Play each action with probability proportional to ``prior * exp(-eta * total loss)``.

    The weights are held as logarithms, so an action can fall any distance behind and come back.

    Parameters
    ----------
    n_actions : int
        The number of actions, n.
    horizon : int, optional
        The number of rounds T to tune the rate for. With losses in [0, 1] and no prior, the regret
        up to round T is at most ``sqrt(T ln(n) / 2)``. Playing on past T is allowed.
    eta : float, optional
        A fixed learning rate, in place of `horizon`. With neither, the rate adapts to the losses
        (AdaHedge): their scale does not matter, and for losses in [0, 1] the regret is at most
        ``sqrt(T ln(n)) + 2`` at every T.
    prior : array_like of shape (n_actions,), optional
        Positive starting weights, which need not sum to 1. In the two bounds above, n becomes one
        over the smallest prior probability; `regret_bound` uses KL(best action || prior).

    Examples
    --------
    >>> learner = MultiplicativeWeights(3, horizon=100)
    >>> for _ in range(100):
    ...     paid = learner.update([1.0, 0.0, 0.9])
    >>> learner.probabilities.round(3)
    array([0., 1., 0.])
    >>> round(learner.regret, 2), round(learner.regret_bound, 2)
    (4.03, 7.41)
    """

    def __init__(
        self,
        n_actions: int,
        *,
        horizon: int | None = None,
        eta: float | None = None,
        prior: ArrayLike | None = None,
    ) -> None:
        n_actions = integer(n_actions, "n_actions", 1)
        weights = np.ones(n_actions) if prior is None else finite_array(prior, "prior", 1)
        if len(weights) != n_actions:
            raise ValueError(f"prior has {len(weights)} entries, but n_actions is {n_actions}")
        if weights.min() <= 0:
            raise ValueError("prior must be positive: an action with no weight is never played")
        super().__init__(EntropicSimplex(weights), horizon, eta)

    @property
    def probabilities(self) -> Floats:
        """The distribution over actions to play in this round."""
        return self._point.copy()


class MatrixMultiplicativeWeights(Learner):
    """Play the density matrix proportional to ``expm(-eta * total loss)``.

    Losses are symmetric matrices. The best fixed choice is a direction: the eigenvector of their
    sum with the smallest eigenvalue. A round costs O(dim^3).

    Parameters
    ----------
    dim : int
        The side of the matrices.
    horizon : int, optional
        The number of rounds T to tune the rate for. If the losses' eigenvalues lie in [0, 1], the
        regret up to round T is at most ``sqrt(T ln(dim) / 2)``.
    eta : float, optional
        A fixed learning rate, in place of `horizon`. With neither, the rate adapts.

    Examples
    --------
    >>> learner = MatrixMultiplicativeWeights(2, horizon=100)
    >>> for _ in range(100):
    ...     paid = learner.update([[0.5, -0.5], [-0.5, 0.5]])
    >>> learner.density.round(3)
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """

    def __init__(self, dim: int, *, horizon: int | None = None, eta: float | None = None) -> None:
        super().__init__(DensityMatrices(integer(dim, "dim", 1)), horizon, eta)

    @property
    def density(self) -> Floats:
        """The matrix to play in this round: positive semidefinite, with trace 1."""
        return self._point.copy()
