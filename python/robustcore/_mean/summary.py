"""Each column's range and mean over some rows, in one pass that copies a block at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Summary:
    """Of the finite cells. A column that has none has NaN for its range and mean."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    missing: np.ndarray

    def excess(self, low: Any, high: Any) -> np.ndarray:
        """How far another range reaches beyond this one, in widths of this one."""
        with np.errstate(all="ignore"):
            beyond = np.maximum(self.low - low, high - self.high) / (self.high - self.low)
        return np.nan_to_num(beyond).clip(0)


def summarise(
    X: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None = None,
    left_out: np.ndarray | None = None,
) -> Summary:
    """`weights` and `left_out` cover all of `X`. A row of weight zero is absent."""
    d = X.shape[1]
    rows = rows if weights is None else rows[weights[rows] > 0]
    low, high = np.full((2, d), np.nan)
    sums, mass, missing = np.zeros(d), np.zeros(d), np.zeros(d, np.intp)
    step = max(_BLOCK_CELLS // d, 1)
    with np.errstate(all="ignore"):
        for some in (rows[start : start + step] for start in range(0, len(rows), step)):
            block = np.asarray(X[some], np.float64)
            absent = ~np.isfinite(block)
            if left_out is not None:
                absent |= left_out[some]
            block[absent] = np.nan
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            block[absent] = 0
            own = np.ones(len(some)) if weights is None else weights[some]
            sums += np.einsum("i,ij->j", own, block)
            if absent.any():
                mass += np.einsum("i,ij->j", own, ~absent)
                missing += absent.sum(axis=0)
            else:
                mass += own.sum()
        return Summary(low, high, sums / mass, missing)
