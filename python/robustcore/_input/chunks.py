"""The core's passes over rows that come in chunks. `src/python/remote.rs` is the caller."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from robustcore import _robustcore
from robustcore._input.table import Table, count_non_finite

# The core walks along a sample's columns in cache-sized pieces; this many cells are read ahead.
_SLAB_CELLS = 1 << 23

#: The centre and the gain.
Frame: TypeAlias = tuple[np.ndarray, np.ndarray]
#: Called as ``kernel(chunk, shared, own)``.
Kernel: TypeAlias = Callable[[np.ndarray, Any, Any], tuple]
#: Per chunk, the argument that is its own; chunks that are missing are skipped.
Jobs: TypeAlias = dict[int, Any]


class Chunks(ABC):
    """A table split into whole rows and, for the Gram matrix, into whole columns."""

    def __init__(
        self, table: Table, row_parts: list[slice], column_parts: list[slice], threads: int
    ) -> None:
        self.table, self.shape, self.threads = table, (table.n, table.d), threads
        self.row_parts, self.column_parts = row_parts, column_parts
        self._slab = (np.empty(0, np.intp), 0, np.empty((0, 0)))

    @abstractmethod
    def each(self, kernel: Kernel, shared: Any, jobs: Jobs) -> Iterable[tuple]:
        """The results on chunks of rows, in order."""

    @abstractmethod
    def total(self, kernel: Kernel, shared: Any, jobs: Jobs, by_columns: bool = False) -> tuple:
        """The sum of the results, in an order that depends on the chunks alone."""

    def survey(self) -> tuple[np.ndarray, int]:
        jobs = {i: part.start for i, part in enumerate(self.row_parts)}
        finite, checksums = zip(*self.each(_survey, self.threads, jobs), strict=True)
        return np.concatenate(finite), sum(checksums) % 2**64

    def strays(self, limits: list[tuple[np.ndarray, np.ndarray]], skipped: np.ndarray) -> tuple:
        def job(part: slice) -> tuple[int, np.ndarray]:
            first, end = np.searchsorted(skipped, [part.start, part.stop])
            return part.start, skipped[first:end] - skipped.dtype.type(part.start)

        jobs = {i: job(part) for i, part in enumerate(self.row_parts)}
        found = self.each(_strays, (limits, self.threads), jobs)
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def non_finite(self) -> tuple[np.ndarray, np.ndarray]:
        return count_non_finite(self.each(_non_finite, None, self._every_chunk()))

    def gather(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        held, first, cells = self._slab
        continues = first <= start <= first + cells.shape[1] and np.array_equal(held, rows)
        if not (continues and stop <= first + cells.shape[1]):
            ahead = _SLAB_CELLS // max(len(rows), 1) if continues else 0
            columns = slice(start, max(stop, start + ahead))
            width = len(range(self.table.d)[columns])
            first, cells = start, self._sample(_gather, columns, rows, np.empty((0, width)))
            self._slab = (rows, first, cells)
        return cells[:, start - first : stop - first]

    def gather_folded(self, frame: Frame, rows: np.ndarray, width: int) -> np.ndarray:
        return self._sample(_gather_folded, (frame, width), rows, np.empty((0, width), np.float32))

    def project(self, frame: Frame, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = self.each(_project, (frame, directions, self.threads), self._every_chunk())
        coordinates, norms = zip(*results, strict=True)
        return np.concatenate(coordinates, axis=1), np.concatenate(norms)

    def accumulate(self, frame: Frame, coefficients: np.ndarray) -> np.ndarray:
        jobs = {i: coefficients[:, part] for i, part in enumerate(self.row_parts)}
        return self.total(_accumulate, (frame, self.threads), jobs)[0]

    def scatter(self, frame: Frame, weights: np.ndarray, directions: np.ndarray | None) -> tuple:
        jobs = {i: weights[part] for i, part in enumerate(self.row_parts)}
        return self.total(_scatter, (frame, directions, self.threads), jobs)

    def gram(self, frame: Frame) -> np.ndarray:
        jobs = {i: (frame[0][part], frame[1][part]) for i, part in enumerate(self.column_parts)}
        return self.total(_gram, self.threads, jobs, by_columns=True)[0]

    def _every_chunk(self) -> Jobs:
        return dict.fromkeys(range(len(self.row_parts)))

    def _sample(self, kernel: Kernel, shared: Any, rows: np.ndarray, no_rows: np.ndarray) -> Any:
        starts = np.array([part.start for part in self.row_parts])
        rows = rows.astype(np.intp)
        pieces = np.split(rows, np.searchsorted(rows, starts[1:]))
        jobs = {i: piece - starts[i] for i, piece in enumerate(pieces) if len(piece)}
        found = (cells for (cells,) in self.each(kernel, shared, jobs))
        return np.concatenate([no_rows, *found], dtype=no_rows.dtype)


class StreamedChunks(Chunks):
    """A memory map that the core cannot read in place, converted one block at a time."""

    def __init__(self, table: Table, threads: int) -> None:
        super().__init__(table, list(table.row_slices()), list(table.column_slices()), threads)

    def each(self, kernel: Kernel, shared: Any, jobs: Jobs) -> Iterator[tuple]:
        for i, own in jobs.items():
            yield kernel(self.table.block(self.row_parts[i]), shared, own)

    def total(self, kernel: Kernel, shared: Any, jobs: Jobs, by_columns: bool = False) -> tuple:
        if not by_columns:
            return functools.reduce(add, self.each(kernel, shared, jobs))
        blocks = (self.table.block(columns=self.column_parts[i]) for i in jobs)
        results = (kernel(b, shared, own) for b, own in zip(blocks, jobs.values(), strict=True))
        return functools.reduce(add, results)


def add(*results: tuple) -> tuple:
    # Rows that overflow are the core's to notice.
    with np.errstate(over="ignore", invalid="ignore"):
        return tuple(sum(terms[1:], terms[0]) for terms in zip(*results, strict=True))


def _survey(chunk: np.ndarray, threads: int, first_row: int) -> tuple:
    return _robustcore.chunk_survey(chunk, first_row, threads)


def _strays(chunk: np.ndarray, shared: tuple, job: tuple) -> tuple:
    (limits, threads), (first_row, skipped) = shared, job
    return _robustcore.chunk_strays(chunk, limits, skipped, first_row, threads)


def _non_finite(chunk: np.ndarray, _: None, __: None) -> tuple:
    return Table(chunk, 1, *chunk.shape).non_finite()


def _gather(chunk: np.ndarray, columns: slice, rows: np.ndarray) -> tuple:
    return (chunk[rows, columns],)


def _gather_folded(chunk: np.ndarray, shared: tuple[Frame, int], rows: np.ndarray) -> tuple:
    (centre, gain), width = shared
    folded = np.zeros((len(rows), width), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for first in range(0, len(centre), width):
            band = slice(first, first + width)
            cells = ((chunk[rows, band] - centre[band]) * gain[band]).astype(np.float32)
            folded[:, : cells.shape[1]] += cells
    return (folded,)


def _project(chunk: np.ndarray, shared: tuple, _: None) -> tuple:
    return _robustcore.chunk_project(chunk, *shared)


def _accumulate(chunk: np.ndarray, shared: tuple, coefficients: np.ndarray) -> tuple:
    frame, threads = shared
    return (_robustcore.chunk_accumulate(chunk, frame, coefficients, threads),)


def _scatter(chunk: np.ndarray, shared: tuple, weights: np.ndarray) -> tuple:
    frame, directions, threads = shared
    return _robustcore.chunk_scatter(chunk, frame, weights, directions, threads)


def _gram(chunk: np.ndarray, threads: int, frame: Frame) -> tuple:
    return (_robustcore.chunk_gram(chunk, frame, threads),)
