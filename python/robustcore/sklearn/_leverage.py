"""Bad leverage points: rows whose features predict a target far beyond their own.

They need no gap to bend a regression, unlike the groups that the covariance removes. A target that
lies beyond its prediction is left alone, since it may be the tail of a skewed column.
"""

import numpy as np

from robustcore._common.checks import Floats, Mask
from robustcore._common.scale import MAD_TO_SD, robust_scale
from robustcore._covariance.cloud import nearest
from robustcore._covariance.model import row_blocks
from robustcore._groups.metric import squared_lengths

_SAMPLE_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS = 8192, 5, 500
# The miss must be this many deviations of the residuals, and this many of the target itself.
_OF_RESIDUALS, _OF_TARGET = 5.0, 2.0
_CONCENTRATIONS, _REFITS = 4, 4
# More such rows than this share mean that the relation is not linear.
_MOST_SHARE = 0.25
_RIDGE, _FARTHEST = 1e-6, 1e12


def bad_leverage(rows: np.ndarray, target: Floats, seed: int) -> Mask:
    """By least trimmed squares on a sample, and then by plain fits to all but the suspects."""
    n, d = rows.shape
    nothing = np.zeros(n, dtype=bool)
    if n < _ROWS_PER_COLUMN * (d + 1) or d > _MOST_COLUMNS:
        return nothing
    sample = np.random.default_rng(seed).permutation(n)[:_SAMPLE_ROWS]
    scale = robust_scale(rows[sample])
    target = robust_scale(target[sample, None]).standardised(target[:, None], _FARTHEST)[:, 0]
    cells, own = scale.standardised(rows[sample], _FARTHEST), target[sample]

    half = (len(sample) + d + 2) // 2
    inner = nearest(squared_lengths(cells), half)
    for _ in range(_CONCENTRATIONS):
        slopes, level = _least_squares(cells[inner], own[inner])
        inner = nearest(np.abs(cells @ slopes + level - own), half)

    suspects = ~nothing
    for _ in range(_REFITS):
        slopes, level = _least_squares(cells[inner], own[inner])
        blocks = (scale.standardised(rows[part], _FARTHEST) for part in row_blocks(n, d))
        predicted = np.concatenate([block @ slopes for block in blocks]) + level
        misses = np.abs(predicted - target)
        limit = max(_OF_RESIDUALS * MAD_TO_SD * np.median(misses), _OF_TARGET * own.std())
        suspects &= (misses > limit) & (np.abs(predicted) > np.abs(target))
        if not 0 < suspects.mean() <= _MOST_SHARE or np.array_equal(inner, ~suspects[sample]):
            break
        inner = ~suspects[sample]
    return suspects if suspects.mean() <= _MOST_SHARE else nothing


def _least_squares(cells: Floats, target: Floats) -> tuple[Floats, float]:
    centre = cells.mean(axis=0)
    cells = cells - centre
    gram = cells.T @ cells
    gram[np.diag_indices_from(gram)] += _RIDGE * (gram.diagonal() + len(cells))
    slopes = np.linalg.solve(gram, target @ cells)
    return slopes, float(target.mean() - centre @ slopes)
