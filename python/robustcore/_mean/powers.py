"""The one pass over dense rows that standard errors and streams need."""

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._input.chunks import Frame


def power_sums(chunk: np.ndarray, frame: Frame, weights: Floats, threads: int) -> Floats:
    """Six rows: the weighted sums of z, z^2, z^3 and z^4, and the least and the greatest z.

    Here ``z = (chunk - centre) * gain``. A row of weight zero is absent, whatever it holds.
    """
    return _robustcore.chunk_powers(chunk, frame, np.ascontiguousarray(weights), threads)
