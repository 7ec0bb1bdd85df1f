"""Lengths and distances whose squares neither overflow nor vanish."""

import numpy as np

from robustcore._common.checks import Floats

# As high as sums of squares allow, so that one huge cell leaves the small ones their digits.
_TOP_EXPONENT = 496
# Lengths outside this range are measured again, without squares.
_SAFE_LENGTHS = (1e-140, 1e140)


def lengths(rows: Floats) -> Floats:
    """The Euclidean length along the last axis."""
    with np.errstate(over="ignore", under="ignore"):
        found = np.asarray(np.sqrt(np.einsum("...j,...j->...", rows, rows, dtype=np.float64)))
    unsafe = (found < _SAFE_LENGTHS[0]) | (found > _SAFE_LENGTHS[1])
    found[unsafe] = np.hypot.reduce(rows[unsafe], axis=-1, initial=0)
    return found[()]


def safe_exponent(*tables: Floats) -> int:
    """The power of two by which to scale `tables` before squaring. Such scaling rounds nothing."""
    return _TOP_EXPONENT - int(np.frexp(max(np.abs(table).max() for table in tables))[1])


def distances(first: Floats, second: Floats, metric: str = "euclidean") -> Floats:
    """`cdist`, for cells of any size."""
    from scipy.spatial.distance import cdist

    up = safe_exponent(first, second)
    return np.ldexp(cdist(np.ldexp(first, up), np.ldexp(second, up), metric), -up)
