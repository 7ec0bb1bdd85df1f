"""The filter that scores rows by a sum-of-squares certificate for their fourth moments."""

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.progress import counted
from robustcore.sos._bound import shift, unshared
from robustcore.sos._certificate import FourthMomentProgram

STEP = 1 / 16  # the most weight that one certificate may remove, as a share of eps
MAX_STEPS = 500  # 2 / STEP steps spend the budget; rows far out at many scales can add more


def filtered_weights(rows: Floats, weights: Floats, eps: float) -> tuple[Floats, float]:
    """The weights with the best error bound on the filter's path, and their fourth moment's bound.

    While the certificate is far above the clean rows' own, a step takes more weight from corrupted
    rows than from clean ones. So the path need go no farther than twice `eps`.
    """
    program = FourthMomentProgram(rows.shape[1])
    best, least_error = (weights, np.inf), np.inf
    for _ in counted("sos, degree 4", MAX_STEPS, "programs"):
        probabilities, removed = weights / weights.sum(), 1 - weights.mean()
        moment, scores = program.certify(rows - probabilities @ rows, probabilities)
        error = shift(unshared(eps, removed), 4) * moment**0.25
        if error < least_error:
            best, least_error = (weights, moment), error
        weights = _down_weighted(weights, scores, STEP * eps * len(rows))
        if not removed < 1 - weights.mean() <= min(2 * eps, 1 - eps):
            break
    return best


def _down_weighted(weights: Floats, scores: Floats, allowance: float) -> Floats:
    """Cut weights in proportion to scores, until the total score halves or `allowance` is spent."""
    target = weights @ scores / 2
    while weights @ scores > target:
        scores = np.where(weights > 0, scores, 0)
        cut = weights * (scores / scores.max())
        if cut.sum() >= allowance:
            return weights - cut * (allowance / cut.sum())
        weights, allowance = weights - cut, allowance - cut.sum()
    return weights
