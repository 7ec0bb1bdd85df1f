"""Two tables with the same columns, and the one table that they make."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.threads import threads_for
from robustcore._input import sparse
from robustcore._input.chunks import Chunks
from robustcore._input.door import Input, read
from robustcore._input.form import Form
from robustcore._input.frames import same_columns
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import as_table
from robustcore._mean import core
from robustcore._mean.moments import Moments, moments
from robustcore._mean.run import run

_SAMPLE_ROWS = 64
# A sparse sample is made dense in this many of the fullest columns.
_SPARSE_COLUMNS = 2048


@dataclass
class Side:
    name: str
    given: Input
    #: `n` by `d`: a NumPy, CSR or Dask array.
    matrix: Any
    #: Its place among the pooled rows.
    span: slice
    options: core.Options

    @property
    def n(self) -> int:
        return self.span.stop - self.span.start

    @cached_property
    def own_fit(self) -> dict[str, Any]:
        """The mean and the weights of this side alone."""
        return self._alone(replace(self.options, certify=False, weigh_rows=True))

    @cached_property
    def own_cells(self) -> np.ndarray | None:
        """The cells that this side alone leaves out, which only a dearer fit tells."""
        return self._alone(self.options).get("cells")

    @cached_property
    def non_finite(self) -> int:
        """The number of rows with NaN or infinity, unless those go cell by cell."""
        table, rows = self.given.table, self.given.rows
        if self.options.cells:
            return 0
        if isinstance(rows, tuple):
            return int(sparse.non_finite(table)[0].sum())
        return int((rows if isinstance(rows, Chunks) else table).non_finite()[0].sum())

    def moments(
        self, near: Floats, weights: Floats, left_out: np.ndarray | None
    ) -> tuple[Floats, Moments]:
        """The weighted mean, which is summed as offsets from `near`, and the moments about it."""
        rows = read(self.matrix, 0, None, None, left_out is not None, self.options.n_threads).rows
        threads = threads_for(self.n * len(near), self.options.n_threads)
        rough = moments(rows, near[None], np.sqrt(weights), threads, None, left_out)
        with np.errstate(all="ignore"):
            mean = near + rough.powers[0] / rough.masses[2] * rough.unit
        return mean[0], moments(rows, mean, weights, threads, None, left_out)

    def refuse_non_finite(self) -> None:
        """Raise what `robust_mean` would, if too many rows hold NaN."""
        count = self.non_finite
        if self.options.cells or 2 * count >= self.n or (count and not self.options.omit):
            with _called(self.name):
                run(self.given.X, 0, None, None, None, self.options)

    def _alone(self, options: core.Options) -> dict[str, Any]:
        fields = fitted(self.matrix, options)[1]
        if fields is None:
            self.refuse_non_finite()
        assert fields is not None
        return fields


def fitted(matrix: Any, options: core.Options) -> core.Answer:
    given = read(matrix, 0, None, None, options.cells, options.n_threads)
    threads = threads_for(given.table.n * given.table.d, options.n_threads)
    return core.call(given.rows, options, threads)


class Sides:
    """`A` and `B`, with a random sample of each in `columns`."""

    def __init__(self, A: Any, B: Any, options: core.Options) -> None:
        first = _read(A, "A", options)
        if first.table.labels is not None:
            B = same_columns(B, first.table.labels, "B", "A")
        second = _read(B, "B", options)
        if first.table.row_shape != second.table.row_shape:
            raise ValueError(
                f"A has rows of shape {first.table.row_shape}, but B has {second.table.row_shape}"
            )
        named = first.table if first.table.names is not None else second.table
        shape = named.row_shape
        dtype = np.result_type(first.table.result_dtype, second.table.result_dtype).name
        self.form = replace(Form.of(named), shape=shape, dtype=dtype, mirrored=False)
        self.labels = None if named.labels is None else tuple(named.labels)
        self.options, self.d, n = options, named.d, first.table.n

        matrices = _of_one_kind(_matrix(first), _matrix(second))
        self.a = Side("A", first, matrices[0], slice(0, n), options)
        self.b = Side("B", second, matrices[1], slice(n, n + second.table.n), options)
        self.columns: Any = slice(None)
        if is_sparse(matrices[0]):
            counts = sum(np.bincount(each.indices, minlength=self.d) for each in matrices)
            self.columns = np.sort(np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS])
        self.drawn = [_drawn(side.n, options.seed) for side in self]
        self.samples = [self._cells(*pair) for pair in zip(matrices, self.drawn, strict=True)]

    def __iter__(self) -> Iterator[Side]:
        return iter((self.a, self.b))

    def pooled(self, start: Floats, end: Floats) -> Any:
        """A copy of both, in which B's `columns` have moved from `start` to `end`."""
        A, B = self.a.matrix, self.b.matrix
        if not (moves := start != end).any():
            return _stacked(A, B)
        places = np.arange(self.d)[self.columns][moves]
        less, more = np.zeros((2, 1, self.d))
        less[0, places], more[0, places] = start[moves], end[moves]
        dtype = np.result_type(A.dtype, B.dtype, np.float32)
        less, more = less.astype(dtype), more.astype(dtype)
        if is_sparse(B):
            csr = sys.modules["scipy.sparse"].csr_array
            less, more = (csr(np.ones((self.b.n, 1), dtype)) @ csr(row) for row in (less, more))
        # In two steps, so that a cell at `start` lands on `end` exactly.
        with np.errstate(over="ignore", invalid="ignore"):
            B = B - less
            B += more
        return _stacked(A, B)

    def _cells(self, matrix: Any, rows: np.ndarray) -> Floats:
        cells = matrix[rows][:, self.columns]
        cells = np.array(cells.toarray() if is_sparse(cells) else cells, np.float64)
        cells[np.isinf(cells)] = np.nan
        return cells


def _read(X: Any, name: str, options: core.Options) -> Input:
    with _called(name):
        given = read(X, 0, None, None, options.cells, options.n_threads)
    if given.table.n < 2:
        raise ValueError(f"{name} has 1 row, and a comparison needs at least 2 on each side")
    return given


@contextmanager
def _called(name: str) -> Iterator[None]:
    """What reads a table calls it X."""
    try:
        yield
    except (ValueError, TypeError) as error:
        error.args = (re.sub(r"(?<!['\w])X(?!['\w])", name, str(error)),)
        raise


def _matrix(given: Input) -> Any:
    table = given.table
    if isinstance(given.rows, Chunks) and is_dask(table.cells):
        return given.rows.matrix  # type: ignore[attr-defined]
    if is_sparse(table.cells):
        return table.cells
    return (as_table(given.X) if table.mirrored else table).matrix()


def _of_one_kind(A: Any, B: Any) -> tuple[Any, Any]:
    if is_sparse(A) or is_sparse(B):
        if is_dask(A) or is_dask(B):
            raise TypeError("a sparse table cannot be compared with a Dask array; compute that")
        csr = sys.modules["scipy.sparse"].csr_array
        return csr(A), csr(B)
    return A, B


def _stacked(A: Any, B: Any) -> Any:
    if is_sparse(A):
        return sys.modules["scipy.sparse"].vstack([A, B], "csr")
    return np.concatenate([A, B])


def _drawn(n: int, seed: int) -> np.ndarray:
    if n <= _SAMPLE_ROWS:
        return np.arange(n)
    return np.sort(np.random.default_rng(seed).choice(n, _SAMPLE_ROWS, replace=False))
