"""Sum-of-squares bounds on fourth moments.

Write z(v) for the products v_i v_j with i <= j, scaled so that |z(v)| = |v|^2. The fourth moment
along v is z(v)' M z(v), and many matrices Q give the same polynomial as M. For each of them,
top_eigenvalue(Q) |v|^4 less the fourth moment is a sum of squares. A semidefinite program finds
the Q with the smallest top eigenvalue, and its dual is a pseudo-distribution over directions v.
"""

import numpy as np
from scipy.sparse import csr_array

from robustcore._common.checks import Floats
from robustcore.sos._solver import cp, solve

TOLERANCE = 1e-4  # a rough solve loosens the bound by about this share, and never invalidates it
MAX_ITERATIONS = 2_000  # the solver usually needs about 100


class FourthMomentProgram:
    """The program for one dimension, built once and solved for many sets of weights."""

    def __init__(self, d: int) -> None:
        self._i, self._j = i, j = np.triu_indices(d)
        self._scale = np.where(i == j, 1, np.sqrt(2))
        side = len(i)

        # An orthonormal basis with one matrix for each monomial of degree 4. Two matrices give the
        # same polynomial exactly when they have the same coordinates in it.
        factors = np.stack(np.broadcast_arrays(i[:, None], j[:, None], i, j)).reshape(4, -1)
        monomial = np.unique(d ** np.arange(4) @ np.sort(factors, axis=0), return_inverse=True)[1]
        entries = np.outer(self._scale, self._scale).ravel()
        entries /= np.sqrt(np.bincount(monomial, entries**2))[monomial]
        self._basis = csr_array((entries, (np.arange(side * side), monomial)))

        self._polynomial = cp.Parameter(self._basis.shape[1])
        pseudo_moments = cp.Variable(self._basis.shape[1])
        self._matrix = cp.reshape(self._basis @ pseudo_moments, (side, side), order="C")
        self._positive = self._matrix >> 0
        self._problem = cp.Problem(
            cp.Maximize(self._polynomial @ pseudo_moments),
            [self._positive, cp.trace(self._matrix) == 1],
        )

    def certify(self, offsets: Floats, probabilities: Floats) -> tuple[float, Floats]:
        """A bound on the fourth moment of `offsets` in every direction, and each row's score.

        A score is the pseudo-expectation of <offset, v>^4. Their mean is the bound, up to the
        solver's tolerance.
        """
        z = offsets[:, self._i] * offsets[:, self._j] * self._scale
        moments = z.T * probabilities @ z
        size = float(np.linalg.eigvalsh(moments)[-1])
        if size == 0:
            return 0.0, np.zeros(len(z))
        moments /= size
        self._polynomial.value = self._basis.T @ moments.ravel()
        solve(self._problem, solver="SCS", eps=TOLERANCE, max_iters=MAX_ITERATIONS)

        # Repair the solver's Q so that it gives this very polynomial: the bound is then a proof.
        gram = self._problem.value * np.eye(len(moments)) - self._positive.dual_value
        gram += (self._basis @ (self._basis.T @ (moments - gram).ravel())).reshape(gram.shape)
        bound = size * min(float(np.linalg.eigvalsh(gram)[-1]), 1.0)

        values, vectors = np.linalg.eigh(self._matrix.value)
        return bound, np.square(z @ vectors[:, values > 0]) @ values[values > 0]
