"""The one pass over dense rows that standard errors and streams need."""

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.arrays import widened
from robustcore._input.chunks import Frame

# A block and its square stay in the cache.
_BLOCK_CELLS = 1 << 15


def power_sums(chunk: np.ndarray, frame: Frame, weights: Floats, threads: int) -> Floats:
    """Six rows: the weighted sums of z, z^2, z^3 and z^4, and the least and the greatest z.

    Here ``z = (chunk - centre) * gain``. A row of weight zero is absent, whatever it holds.
    """
    (centre, gain), (n, d) = frame, chunk.shape
    found = np.zeros((6, d))
    found[4], found[5] = np.inf, -np.inf
    step, scaled = max(_BLOCK_CELLS // d, 16), (gain != 1).any()
    # NumPy is slow along short rows.
    order = "F" if d < 32 else "K"
    with np.errstate(all="ignore"):
        for start in range(0, n, step):
            block, own = chunk[start : start + step], weights[start : start + step]
            if not own.all():
                block, own = block[own > 0], own[own > 0]
            z = np.subtract(widened(block), centre, dtype=np.float64, order=order)  # type: ignore[call-overload]
            if scaled:
                z *= gain
            np.minimum(found[4], z.min(axis=0, initial=np.inf), out=found[4])
            np.maximum(found[5], z.max(axis=0, initial=-np.inf), out=found[5])
            weighted, squares = z if (own == 1).all() else z * own[:, None], z * z
            found[0] += np.einsum("ij->j", weighted)
            found[1] += np.einsum("ij,ij->j", weighted, z)
            found[2] += np.einsum("ij,ij->j", weighted, squares)
            found[3] += np.einsum("ij,ij->j", squares if weighted is z else weighted * z, squares)
    return found
