"""Dense, sparse and Dask rows behind the two reads that scoring needs: a sample, and one pass."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._common.distance import lengths
from robustcore._input.arrays import real_array, widened
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import BLOCK_CELLS, Axis, Table, as_table

# A block and its distances to the summaries should stay in the cache, but be worth a call.
_BLOCK_ROWS = 1024
# A sparse sample is made dense in this many of its fullest columns.
_SPARSE_COLUMNS = 2048
# Lengths in this range are safe to square in single precision.
_SINGLE = (1e-15, 1e15)

BlockFunction = Callable[[Any], np.ndarray]


def rows_of(X: Any, axis: Axis, name: str = "X") -> "DenseRows | SparseRows | DaskRows":
    if is_sparse(X):
        return SparseRows(X, axis, name)
    return DaskRows(X, axis) if is_dask(X) else DenseRows(as_table(X, axis, name, packed=True))


class DenseRows:
    """An array or a memory map."""

    def __init__(self, table: Table) -> None:
        self.table, self.n, self.d = table, table.n, table.d
        self.row_shape = tuple(table.cells.shape[table.row_axes :])
        self._checksum: int | None = None

    def hold(self, threads: int) -> None:
        """Guard against later writes to the table: copy it, or if it is large, note its sum."""
        if self.n * self.d <= BLOCK_CELLS:
            self.table = replace(self.table, cells=np.array(self.table.cells))
        else:
            self._checksum = self._sum(threads)

    def has_changed(self, threads: int) -> bool:
        return self._checksum is not None and self._checksum != self._sum(threads)

    def take(self, rows: np.ndarray) -> np.ndarray:
        cells = self.table.cells[None]
        places = np.unravel_index(rows, cells.shape[: self.table.row_axes + 1])
        return widened(np.asarray(cells[places])).reshape(len(rows), self.d)

    def map(self, function: BlockFunction, threads: int) -> np.ndarray:
        step = max(min(_BLOCK_ROWS, 4 * BLOCK_CELLS // self.d), 1)
        return _by_blocks(lambda rows: function(self.table.block(rows)), self.n, step, threads)

    def _sum(self, threads: int) -> int:
        table = self.table.flattest()
        if table.is_flat() and not table.must_stream():
            return _robustcore.chunk_survey(table.view(), 0, threads)[1]
        parts = table.row_slices()
        return sum(_robustcore.chunk_survey(table.block(p), p.start, threads)[1] for p in parts)


class _Unchanging:
    def hold(self, threads: int) -> None:
        pass

    def has_changed(self, threads: int) -> bool:
        return False


class SparseRows(_Unchanging):
    """A private copy in compressed rows, with no duplicate entries."""

    def __init__(self, X: Any, axis: Any, name: str) -> None:
        real_array(np.empty(0, X.dtype), name)
        if X.ndim == 1 or axis is None or np.size(axis) == 2:
            X = X.reshape((-1, 1))
        elif np.ravel(axis)[0] % 2:
            X = X.T
        if 0 in X.shape:
            raise ValueError(f"{name} is empty: it has shape {X.shape}")
        self.matrix = sys.modules["scipy.sparse"].csr_array(X, copy=True)
        self.n, self.d = self.matrix.shape
        self.row_shape: tuple[int, ...] = (self.d,)

    def take(self, rows: np.ndarray | slice) -> Any:
        return _canonical(self.matrix[rows])

    def map(self, function: BlockFunction, threads: int) -> np.ndarray:
        return _by_blocks(lambda rows: function(self.take(rows)), self.n, _BLOCK_ROWS, threads)


class DaskRows(_Unchanging):
    """Each chunk is scored where it lives."""

    def __init__(self, X: Any, axis: Axis) -> None:
        from robustcore._input.dask import DaskChunks

        self.chunks = DaskChunks(X, axis, 1)
        table = self.chunks.table
        self.n, self.d = table.n, table.d
        self.row_shape = tuple(table.cells.shape[table.row_axes :])

    def take(self, rows: np.ndarray) -> np.ndarray:
        ascending, places = np.unique(rows, return_inverse=True)
        return self.chunks.gather(ascending, 0, self.d)[places]

    def map(self, function: BlockFunction, threads: int) -> np.ndarray:
        jobs = dict.fromkeys(range(len(self.chunks.row_parts)))
        return np.concatenate([part for (part,) in self.chunks.each(_on_chunk, function, jobs)])


def _on_chunk(chunk: np.ndarray, function: BlockFunction, _: None) -> tuple[np.ndarray]:
    return (DenseRows(Table(chunk, 1, *chunk.shape)).map(function, 1),)


def _by_blocks(work: Callable[[slice], np.ndarray], n: int, step: int, threads: int) -> np.ndarray:
    blocks = [slice(start, start + step) for start in range(0, n, step)]
    if threads == 1 or len(blocks) == 1:
        return np.concatenate([work(rows) for rows in blocks])
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(work, blocks)))


def _canonical(block: Any) -> Any:
    block.sum_duplicates()
    return block.astype(np.float64)


def dense_part(sample: Any) -> tuple[Any, Floats]:
    """An index of columns, and a dense copy of the sample in them: all, unless it is sparse."""
    if not is_sparse(sample):
        return slice(None), sample.astype(np.float64)
    counts = np.bincount(sample.indices, minlength=sample.shape[1])
    columns = np.sort(np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS])
    return columns, sample[:, columns].toarray()


def project(block: Any, centre: Floats, gain: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """The coordinates (n by k) and the squared lengths of ``(block - centre) * gain``."""
    if not is_sparse(block):
        block = Table(block, 1, *block.shape).block()
        directions = np.ascontiguousarray(directions, np.float64)
        along, squares = _robustcore.chunk_project(block, (centre, gain), directions, 1)
        return along.T.astype(np.float64, order="C"), squares.astype(np.float64)
    origin, entries = centre * gain, block.copy()
    entries.data *= gain[block.indices]
    along = entries @ directions.T - directions @ origin
    entries.data *= entries.data - 2 * origin[block.indices]
    return along, np.maximum(entries.sum(axis=1) + origin @ origin, 0)


def products(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """``rows @ others.T`` in single precision, by the core.

    Unlike NumPy's, it starts no threads, and its last digits do not depend on a row's place.
    """
    frame = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    return _robustcore.chunk_project(others, frame, np.ascontiguousarray(rows, np.float64), 1)[0]


def row_lengths(block: Any) -> Floats:
    """In the table's own units, and from zero."""
    if is_sparse(block):
        return np.sqrt(block.power(2).sum(axis=1))
    if block.dtype != np.float32:
        return lengths(block.astype(np.float64, copy=False))
    found = np.sqrt(np.einsum("ij,ij->i", block, block), dtype=np.float64)
    unsafe = (found < _SINGLE[0]) | (found > _SINGLE[1])
    found[unsafe] = lengths(block[unsafe].astype(np.float64))
    return found


def finite_rows(block: Any) -> np.ndarray:
    if not is_sparse(block):
        return np.isfinite(block).all(axis=1)
    row_of_entry = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    return np.bincount(row_of_entry, ~np.isfinite(block.data), block.shape[0]) == 0
