"""Passes over a Dask array, run where its chunks live.

Every pass is a plain task graph with no state on the workers, so Dask can redo whatever a dead
worker takes with it.
"""

import sys
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from robustcore._input.arrays import real_array
from robustcore._input.chunks import Chunks, Jobs, Kernel, add
from robustcore._input.table import Axis, arrange

# Partial sums meet in groups of this size on the workers, so the client receives only one.
_FAN_IN = 8


class DaskChunks(Chunks):
    def __init__(self, X: Any, axis: Axis, threads: int) -> None:
        dtype = real_array(np.empty(0, X.dtype), "X").dtype
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        table = arrange(X, axis)
        cells = _without_empty_chunks(table.cells)
        cells = cells.map_blocks(real_array, "X", meta=np.empty((0,) * X.ndim, dtype))
        self._matrix = cells.reshape(table.n, table.d)
        self.matrix = by_rows = _whole(self._matrix, 1)
        self._by_rows, self._by_columns = by_rows.to_delayed().ravel(), None
        super().__init__(table, _parts(by_rows.chunks[0]), [], threads)

    def gram(self, frame: Any) -> np.ndarray:
        # Planned only now: on a tall array, whole columns would be a huge graph.
        by_columns = _whole(self._matrix, 0)
        self._by_columns = by_columns.to_delayed().ravel()
        self.column_parts = _parts(by_columns.chunks[1])
        return super().gram(frame)

    def sorted_blocks(self, rows: np.ndarray, sizes: list[int]) -> Any:
        """These rows, in this order, as lazy arrays of these sizes. They move between workers."""
        return self.matrix[rows].rechunk((tuple(sizes), -1), method="tasks").to_delayed().ravel()

    def less(self, centres: np.ndarray, places: np.ndarray) -> Any:
        """The lazy matrix ``rows - centres[places]``."""
        column = da.from_array(places[:, None], (self.matrix.chunks[0], 1))
        shared = dask.delayed(centres)
        meta = np.empty((0, 0), centres.dtype)
        return da.map_blocks(_less, self.matrix, column, shared, meta=meta)

    def each(self, kernel: Kernel, shared: Any, jobs: Jobs) -> tuple:
        return compute(_tasks(self._by_rows, kernel, shared, jobs))

    def total(self, kernel: Kernel, shared: Any, jobs: Jobs, by_columns: bool = False) -> tuple:
        tasks = _tasks(self._by_columns if by_columns else self._by_rows, kernel, shared, jobs)
        while len(tasks) > 1:
            groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
            tasks = [dask.delayed(add)(*group) for group in groups]
        return compute(tasks)[0]


def _tasks(chunks: Any, kernel: Kernel, shared: Any, jobs: Jobs) -> list:
    shared = dask.delayed(shared, traverse=False)
    return [dask.delayed(kernel)(chunks[i], shared, own) for i, own in jobs.items()]


def compute(tasks: list) -> tuple:
    if "distributed" not in sys.modules:  # undoing a setting made before its import breaks it
        return dask.compute(*tasks)
    # The weights travel in the graph on purpose: scattered data would die with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return dask.compute(*tasks)


def _less(chunk: np.ndarray, places: np.ndarray, centres: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.subtract(chunk, centres[places[:, 0]], dtype=centres.dtype)


def _without_empty_chunks(cells: Any) -> Any:
    for axis, sizes in enumerate(cells.chunks):
        if 0 in sizes:
            cells = cells.blocks[(*[slice(None)] * axis, np.flatnonzero(sizes).tolist())]
    return cells


def _whole(matrix: Any, axis: int) -> Any:
    """`matrix` in chunks that span `axis`."""
    if matrix.numblocks[axis] == 1:
        return matrix
    return matrix.rechunk({axis: -1, 1 - axis: "auto"}, method="tasks")


def _parts(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
