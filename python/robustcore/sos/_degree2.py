"""The weights whose covariance has the smallest top eigenvalue."""

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.progress import counted
from robustcore.sos._solver import cp, solve

MAX_ROUNDS = 30
SETTLED = 0.003  # the centre has stopped once it moves by less than this many standard deviations


def lightest_weights(rows: Floats, keep: float, center: Floats) -> tuple[Floats, float]:
    """Weights in [0, 1] that sum to `keep`, and the top eigenvalue of their covariance.

    About a fixed centre the problem is a semidefinite program. Moving the centre to the weighted
    mean can only lower the eigenvalue again, so the two steps alternate, starting from `center`.
    """
    best, least = np.ones(len(rows)), np.inf
    for _ in counted("sos, degree 2", MAX_ROUNDS, "programs"):
        weights = _weights_about(rows - center, keep)
        previous, center = center, weights @ rows / weights.sum()
        offsets = rows - center
        top = np.linalg.eigvalsh(offsets.T * weights @ offsets / weights.sum())[-1]
        if top >= least:
            break
        best, least = weights, float(top)
        if np.sum((center - previous) ** 2) <= SETTLED**2 * top:
            break
    return best, least


def _weights_about(offsets: Floats, keep: float) -> Floats:
    """Minimise the top eigenvalue of the weighted second moments of `offsets`."""
    n, d = offsets.shape
    if keep >= n:
        return np.ones(n)
    # Solve for weight times squared length, or the solver's tolerance on a far row's weight
    # would be enough to swamp the matrix.
    size = np.maximum(np.square(offsets).sum(axis=1), 1)
    outer = (offsets[:, :, None] * offsets[:, None, :]).reshape(n, d * d) / size[:, None]
    load, top = cp.Variable(n, nonneg=True), cp.Variable()
    weights = cp.multiply(load, 1 / size)
    moments = cp.reshape(outer.T @ load, (d, d), order="C")
    constraints = [moments << top * np.eye(d), weights <= 1, cp.sum(weights) == keep]
    # QDLDL is single-threaded, so the result does not depend on the number of cores.
    solve(cp.Problem(cp.Minimize(top), constraints), solver="CLARABEL", direct_solve_method="qdldl")
    return np.clip(weights.value, 0, 1)
