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
