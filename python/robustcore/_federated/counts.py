"""The numbers of examples that clients claim."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, number
from robustcore._federated.updates import Malformed

COUNT_CAP = 2.0


def read_count(count: Any) -> float:
    if getattr(count, "ndim", None) == 0:
        count = count.item()
    try:
        return number(count, "the example count", 0, ends="()")
    except (TypeError, ValueError) as error:
        raise Malformed(str(error)) from error


def capped(counts: ArrayLike, cap: float) -> Floats:
    """No count above `cap` times the median, which a minority cannot move past an honest count."""
    counts = np.asarray(counts, np.float64)
    return np.minimum(counts, cap * float(np.quantile(counts, 0.5, method="lower")))


def as_votes(counts: Floats, eps: float | None) -> tuple[Floats | None, float | None]:
    """`sample_weight` and `eps` for the robust mean, given the hostile share of the clients.

    The hostile may be those that claim the most. Counts are used only if these then hold under half
    of the weight, which cannot be known without `eps`. Otherwise each client has one vote.
    """
    if eps is None or counts.min() == counts.max():
        return None, eps
    votes = counts / counts.max()
    heaviest = np.cumsum(np.r_[0, np.sort(votes)[::-1]]) / votes.sum()
    share = float(np.interp(eps * len(votes), np.arange(len(heaviest)), heaviest))
    return (votes, share) if share < 0.5 and votes.min() > 0 else (None, eps)
