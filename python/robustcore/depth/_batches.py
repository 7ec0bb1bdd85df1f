"""Many points, a batch at a time, so that long work can show its progress."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from robustcore._common.progress import progress

# A step is one row in one projection. This many take a thread a fraction of a second.
_BATCH_STEPS = 10**7
# So that a thread with a slow point does not keep the others waiting for long.
_LEAST_PER_THREAD = 4


def in_batches(
    count: Callable[[slice], NDArray[np.int64]], n_points: int, steps_each: int, n_threads: int
) -> NDArray[np.int64]:
    size = n_threads * max(_BATCH_STEPS // steps_each, _LEAST_PER_THREAD)
    counts = np.empty(n_points, np.int64)
    with progress("tukey_depth", n_points, "points") as show:
        for first in range(0, n_points, size):
            show(first)
            counts[first : first + size] = count(slice(first, first + size))
    return counts
