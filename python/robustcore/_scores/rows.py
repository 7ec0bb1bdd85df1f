"""Dense, sparse and Dask rows behind the two reads that scoring needs: a sample, and one pass."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats
from robustcore._input.arrays import real_array, widened
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import BLOCK_CELLS, Axis, Table, as_table

# A block's distances to the landmarks must stay small too.
_BLOCK_ROWS = 512
# A sparse sample is made dense in this many of its fullest columns.
_SPARSE_COLUMNS = 2048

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

    def map(self, function: BlockFunction) -> np.ndarray:
        return np.concatenate([function(block) for block in _blocks(self.table)])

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

    def take(self, rows: np.ndarray) -> Any:
        return _canonical(self.matrix[rows])

    def map(self, function: BlockFunction) -> np.ndarray:
        starts = range(0, self.n, _BLOCK_ROWS)
        blocks = (_canonical(self.matrix[i : i + _BLOCK_ROWS]) for i in starts)
        return np.concatenate([function(block) for block in blocks])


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

    def map(self, function: BlockFunction) -> np.ndarray:
        jobs = dict.fromkeys(range(len(self.chunks.row_parts)))
        return np.concatenate([part for (part,) in self.chunks.each(_on_chunk, function, jobs)])


def _on_chunk(chunk: np.ndarray, function: BlockFunction, _: None) -> tuple[np.ndarray]:
    return (DenseRows(Table(chunk, 1, *chunk.shape)).map(function),)


def _blocks(table: Table) -> Iterator[np.ndarray]:
    step = max(min(_BLOCK_ROWS, 4 * BLOCK_CELLS // table.d), 1)
    return (table.block(slice(start, start + step)) for start in range(0, table.n, step))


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


def project(
    block: Any, centre: Floats, gain: Floats, directions: np.ndarray, threads: int
) -> tuple[Floats, Floats]:
    """The coordinates (n by k) and the squared lengths of ``(block - centre) * gain``."""
    if not is_sparse(block):
        block = Table(block, 1, *block.shape).block()
        along, squares = _robustcore.chunk_project(block, (centre, gain), directions, threads)
        return along.T.astype(np.float64), squares.astype(np.float64)
    origin, entries = centre * gain, block.copy()
    entries.data *= gain[block.indices]
    along = entries @ directions.T - directions @ origin
    entries.data *= entries.data - 2 * origin[block.indices]
    return along, np.maximum(entries.sum(axis=1) + origin @ origin, 0)


def products(block: Any, centre: Floats, gain: Floats, columns: Any, others: np.ndarray) -> Floats:
    """``((block - centre) * gain)[:, columns] @ others.T``, in the precision of the block."""
    block, centre, gain = block[:, columns], centre[columns], gain[columns]
    if is_sparse(block):
        return block.multiply(gain).tocsr() @ others.T - others @ (centre * gain)
    precision = np.float32 if block.dtype == np.float32 else np.float64
    return ((block - centre) * gain).astype(precision, copy=False) @ others.T


def finite_rows(block: Any) -> np.ndarray:
    if not is_sparse(block):
        return np.isfinite(block).all(axis=1)
    row_of_entry = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    return np.bincount(row_of_entry, ~np.isfinite(block.data), block.shape[0]) == 0
