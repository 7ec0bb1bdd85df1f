"""Turn what `np.mean` accepts into rows that the core can read, and results back again."""

import math
import mmap
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from robustcore._common.checks import choice
from robustcore._common.warn import warn
from robustcore._input.arrays import cells_and_names
from robustcore._input.libraries import is_pandas
from robustcore._input.names import PANDAS, Names
from robustcore._input.numbers import is_narrow, widened

Axis: TypeAlias = int | tuple[int, ...] | None
NanPolicy: TypeAlias = Literal["omit", "raise"]

# Work in NumPy goes block by block, so that its temporaries stay at a few times 16 MB.
BLOCK_CELLS = 1 << 21
COLUMNS_NAMED = 8


def core_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which the core reads cells of `dtype`."""
    single = (dtype.kind == "f" and dtype.itemsize <= 4) or is_narrow(dtype)
    return np.dtype(np.float32 if single else np.float64)


def core_array(array: np.ndarray) -> np.ndarray:
    """`array` as aligned, native float32 or float64; copied only if it is not that already."""
    array, dtype = widened(array), core_dtype(array.dtype)
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype)


@dataclass(slots=True)
class Table:
    """An array seen as `n` rows of `d` columns, without a copy."""

    #: A NumPy, Dask or CSR array whose first `row_axes` axes run over rows.
    cells: Any
    row_axes: int
    n: int
    d: int
    #: Those of the frame or series that it came from.
    names: Names | None = None
    #: The column axes of `cells` are in reverse order, so that a Fortran array needs no copy.
    mirrored: bool = False

    @property
    def labels(self) -> Any:
        """A label for each column, or None."""
        return None if self.names is None else self.names.labels

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row, as the user sees it."""
        return tuple(self.cells.shape[self.row_axes :])[:: -1 if self.mirrored else 1]

    @property
    def result_dtype(self) -> Any:
        dtype = self.cells.dtype
        return dtype.type if dtype.kind == "f" and not is_narrow(dtype) else core_dtype(dtype)

    def user_columns(self, columns: np.ndarray) -> np.ndarray:
        """Where these columns of `view()` stand in one of the user's rows, flattened."""
        if not self.mirrored:
            return columns
        places = np.unravel_index(columns, self.row_shape[::-1])
        return np.ravel_multi_index(places[::-1], self.row_shape)

    def view(self) -> np.ndarray:
        """All rows, `n` by `d`, in their own dtype. Copied if the strides require it."""
        return self.cells.reshape(self.n, self.d)

    def matrix(self) -> np.ndarray:
        """`view()` as float32 or float64."""
        return core_array(self.cells).reshape(self.n, self.d)

    def block(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """`matrix()[rows, columns]`, copying nothing but that part."""
        if self.is_flat():
            return core_array(self.cells.reshape(self.n, self.d)[rows, columns])
        if self.row_axes == 1 and columns == slice(None):
            return core_array(self.cells[rows]).reshape(-1, self.d)
        cells, split = self.cells[None, ..., None], self.row_axes + 1
        down = np.unravel_index(np.arange(*rows.indices(self.n)), cells.shape[:split])
        across = np.unravel_index(np.arange(*columns.indices(self.d)), cells.shape[split:])
        return core_array(cells[(*(i[:, None] for i in down), *across)])

    def flattest(self) -> "Table":
        """The table, with its columns in another order if that saves a copy. `result` undoes it."""
        split, ndim = self.row_axes, self.cells.ndim
        if ndim <= split + 1 or self.is_flat():
            return self
        mirror = self.cells.transpose(*range(split), *reversed(range(split, ndim)))
        mirrored = replace(self, cells=mirror, mirrored=True)
        return mirrored if mirrored.is_flat() else self

    def must_stream(self) -> bool:
        """Whether the cells are mapped from a file, and the core could only read a copy."""
        owner = cells = self.cells
        if cells.base is None:
            return False
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        if not isinstance(owner, mmap.mmap):
            return False
        readable = cells.dtype.isnative and cells.itemsize <= 8 and cells.flags.aligned
        return not (readable and self.is_flat())

    def is_flat(self) -> bool:
        """Whether the cells can be viewed as `n` by `d`."""
        axes = list(zip(self.cells.shape, self.cells.strides, strict=True))
        for group in (axes[: self.row_axes], axes[self.row_axes :]):
            long = [(length, stride) for length, stride in group if length > 1]
            if any(outer != length * inner for (_, outer), (length, inner) in pairwise(long)):
                return False
        return True

    def row_slices(self) -> Iterator[slice]:
        return _slices(self.n, BLOCK_CELLS // self.d)

    def column_slices(self) -> Iterator[slice]:
        return _slices(self.d, BLOCK_CELLS // self.n)

    def result(self, vector: np.ndarray, kept_axes: tuple[int, ...] | None = None) -> Any:
        """One value per column, in the shape and type that `np.mean`, or a frame's, would give.

        `kept_axes` are the row axes, if they are to stay with length one.
        """
        vector, names = vector.astype(self.result_dtype, copy=False), self.names
        if names is None or names.library is None or names.is_series:
            shaped = vector.reshape(self.cells.shape[self.row_axes :])
            shaped = shaped.T if self.mirrored else shaped[()]
            return shaped if kept_axes is None else np.expand_dims(shaped, kept_axes)
        row = names.row(vector)
        if kept_axes is None or names.library is not PANDAS:
            return row
        return row.to_frame().T if kept_axes == (0,) else row.to_frame()

    def non_finite(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows hold NaN or infinity, and how many such cells each column holds."""
        masks = (~np.isfinite(self.block(part)) for part in self.row_slices())
        return count_non_finite(
            (mask.any(axis=1), mask.any() and mask.sum(axis=0)) for mask in masks
        )


def count_non_finite(parts: Iterable[tuple]) -> tuple[np.ndarray, np.ndarray]:
    """Join what `Table.non_finite` found in consecutive chunks of rows."""
    rows, columns = [], np.zeros((), np.int64)
    for spoilt_rows, counts in parts:
        rows.append(spoilt_rows)
        columns = columns + counts
    return np.concatenate(rows), columns


def as_table(
    X: Any, axis: Axis = 0, name: str = "X", packed: bool = False, named: bool = False
) -> Table:
    """Check `X`, and see it as rows that run along `axis`. The options are `cells_and_names`'s."""
    cells, names = cells_and_names(X, name, packed, named)
    table = arrange(cells, axis, name)
    if names is not None:
        axes = row_axes(axis, cells.ndim)
        if axes == (0,):
            table.names = names
        elif axes == (1,) and is_pandas(X) and not names.is_series:
            table.names = Names(X.index, PANDAS)
    return table


def arrange(cells: Any, axis: Axis, name: str = "X") -> Table:
    """Move `axis` to the front of a NumPy or Dask array."""
    if type(axis) is int and axis == 0 and cells.ndim == 2 and cells.size:
        return Table(cells, 1, *cells.shape)
    axes = row_axes(axis, cells.ndim)
    if cells.size == 0:
        raise ValueError(f"{name} is empty: it has shape {cells.shape}")
    if axes != (0,):
        cells = cells.transpose(*axes, *(k for k in range(cells.ndim) if k not in axes))
    shape = cells.shape
    return Table(cells, len(axes), math.prod(shape[: len(axes)]), math.prod(shape[len(axes) :]))


def as_input(cells: np.ndarray, table: Table, axis: Axis) -> np.ndarray:
    """One value for each cell of ``table.view()``, in the shape of the user's array."""
    axes = row_axes(axis, table.cells.ndim)
    cells = cells.reshape(table.cells.shape)
    if table.mirrored:
        cells = cells.transpose(*range(len(axes)), *reversed(range(len(axes), cells.ndim)))
    return np.moveaxis(cells, range(len(axes)), axes)


def tolerated_non_finite(table: Table, nan_policy: str) -> int:
    """The largest number of rows with NaN or infinity that `nan_policy` lets through."""
    omit = choice(nan_policy, "nan_policy", ("omit", "raise")) == "omit"
    return (table.n - 1) // 2 if omit else 0


def non_finite_error(
    table: Table,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None = None,
    advice: str = "",
    omit: bool = True,
) -> ValueError:
    """The refusal of a table, from what `Table.non_finite` found."""
    rows = rows if weights is None else rows & (weights > 0)
    count, share = np.count_nonzero(rows), np.average(rows, weights=weights)
    at_fault = np.argsort(-columns, kind="stable")[: np.count_nonzero(columns)]
    limit = "fewer than half may" if weights is None else "less than half of sample_weight may"
    why = limit + advice if omit and share >= 0.5 - 1e-12 else "nan_policy is 'raise'"
    return ValueError(
        f"X holds NaN, infinity or a masked cell in {count} of {table.n} rows (first in row "
        f"{rows.argmax()}), and {why}. Columns at fault, with their counts: "
        f"{column_list(table, at_fault, columns)}"
    )


def column_list(table: Table, chosen: np.ndarray, counts: np.ndarray | None = None) -> str:
    """The names of the first few chosen columns, each with its count."""
    named = [
        _column_name(table, j) + ("" if counts is None else f" ({counts[j]})")
        for j in chosen[:COLUMNS_NAMED]
    ]
    if len(chosen) > COLUMNS_NAMED:
        named.append(f"and {len(chosen) - COLUMNS_NAMED} more")
    return ", ".join(named)


def warn_non_finite(count: int, n: int, advice: str = "") -> None:
    warn(f"left out {count} of {n} rows of X, which hold NaN, infinity or a masked cell{advice}")


def _column_name(table: Table, j: int) -> str:
    if table.labels is not None:
        return repr(list(table.labels)[j])
    shape = table.cells.shape[table.row_axes :]
    if len(shape) < 2:
        return str(j)
    return str(tuple(map(int, np.unravel_index(j, shape)))[:: -1 if table.mirrored else 1])


def row_axes(axis: Axis, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, checked and in ascending order."""
    if axis is None:
        return tuple(range(ndim))
    axes = []
    for k in axis if isinstance(axis, tuple) else (axis,):
        if isinstance(k, bool) or not hasattr(k, "__index__") or np.ndim(k):
            raise TypeError(f"axis must be an integer, a tuple of integers or None, not {axis!r}")
        if not -ndim <= k < ndim:
            raise np.exceptions.AxisError(k, ndim)
        axes.append(operator.index(k) % ndim)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis names an axis twice: {axis}")
    return tuple(sorted(axes))


def _slices(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
