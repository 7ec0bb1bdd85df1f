"""Each column's range and mean over some rows, in one pass that copies a block at a time.

`X` is `n` by `d`, dense or in compressed rows. `weights`, `groups` and `left_out` cover all of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robustcore._input.libraries import is_dask, is_sparse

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


class Means(NamedTuple):
    """Of the finite cells and of their absolute values, with a row for each group."""

    plain: np.ndarray
    size: np.ndarray


def summarise(
    X: Any, rows: np.ndarray, weights: np.ndarray | None = None, left_out: np.ndarray | None = None
) -> Summary:
    """A row of weight zero is absent."""
    d = X.shape[1]
    rows = rows if weights is None else rows[weights[rows] > 0]
    low, high = np.full((2, d), np.nan)
    sums, mass, missing = np.zeros(d), np.zeros(d), np.zeros(d, np.intp)
    with np.errstate(all="ignore"):
        for some, block in _blocks(X, rows, left_out):
            least, most = _range(block)
            low, high = np.fmin(low, least), np.fmax(high, most)
            own = np.ones(len(some)) if weights is None else weights[some]
            absent = _fill_gaps(block)
            sums += own @ block
            mass += own.sum() if absent is None else _mass(own, absent)
            missing += 0 if absent is None else absent.sum(axis=0)
        return Summary(low, high, sums / mass, missing)


def group_means(
    X: Any,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    count: int,
    left_out: np.ndarray | None = None,
) -> Means:
    """NaN where a group has no cell. `X` may be a Dask array here, whose chunks hold whole rows."""
    n = X.shape[0]
    groups = np.zeros(n, np.intp) if groups is None else groups
    weights = (groups >= 0) * (1.0 if weights is None else weights)
    with np.errstate(all="ignore"):
        # Shares that add up to one cannot overflow.
        shares = np.nan_to_num(weights / np.bincount(groups + 1, weights)[groups + 1])
        if is_dask(X):
            from robustcore._input.dask import DaskChunks

            chunks = DaskChunks(X, 0, 1)
            jobs = {i: (shares[part], groups[part]) for i, part in enumerate(chunks.row_parts)}
            sums, sizes, mass = chunks.total(_group_sums, (count, None), jobs)
        else:
            sums, sizes, mass = _group_sums(X, (count, left_out), (shares, groups))
        return Means(sums / mass, sizes / mass)


def dense(cells: Any) -> np.ndarray:
    return np.asarray(cells.toarray() if is_sparse(cells) else cells, np.float64)


def column_of(X: Any, j: int, rows: Any = slice(None)) -> np.ndarray:
    return dense(X[:, [j]])[rows, 0] if is_sparse(X) else dense(X[:, j][rows])


def _group_sums(X: Any, shared: tuple, own: tuple) -> tuple:
    from scipy.sparse import csr_array

    (count, left_out), (shares, groups) = shared, own
    sums, sizes, mass = np.zeros((3, count, X.shape[1]))
    for some, block in _blocks(X, np.flatnonzero(shares), left_out):
        met, places = np.unique(groups[some], return_inverse=True)
        adder = csr_array((shares[some], (places, np.arange(len(some)))))
        absent = _fill_gaps(block)
        sums[met] += dense(adder @ block)
        sizes[met] += dense(adder @ abs(block))
        mass[met] += adder.sum(axis=1)[:, None] if absent is None else _mass(adder, absent)
    return sums, sizes, mass


def _blocks(X: Any, rows: np.ndarray, left_out: np.ndarray | None) -> Iterator[tuple]:
    """Some rows' numbers, and a copy of them with NaN in every cell that does not count."""
    step = max(len(rows) if is_sparse(X) else _BLOCK_CELLS // X.shape[1], 1)
    for some in (rows[start : start + step] for start in range(0, len(rows), step)):
        block = X[some].astype(np.float64, copy=False)
        values = block.data if is_sparse(block) else block
        values[np.isinf(values)] = np.nan
        if left_out is not None:
            values[left_out[some]] = np.nan
        yield some, block


def _range(block: Any) -> tuple[np.ndarray, np.ndarray]:
    if not is_sparse(block):
        return np.fmin.reduce(block), np.fmax.reduce(block)
    n, d = block.shape
    low = np.where(np.bincount(block.indices, minlength=d) < n, 0, np.nan)
    high = low.copy()
    np.fmin.at(low, block.indices, block.data)
    np.fmax.at(high, block.indices, block.data)
    return low, high


def _fill_gaps(block: Any) -> Any:
    """Put zero for NaN, and give a mask of those cells if there are any."""
    values = block.data if is_sparse(block) else block
    if not (absent := np.isnan(values)).any():
        return None
    values[absent] = 0
    if is_sparse(block):
        return type(block)((absent, block.indices, block.indptr), block.shape)
    return absent


def _mass(weights: Any, absent: Any) -> np.ndarray:
    """The weight of the cells that are there."""
    if not is_sparse(absent):
        return weights @ ~absent
    whole = weights.sum(axis=-1)[..., None]
    left = whole - dense(weights @ absent)
    return np.where(left > 1e-12 * whole, left, 0)
