"""Frames and series of any library, as cells and names.

narwhals reads every column. Only a pandas frame is taken apart without it, since it may repeat a
name, which narwhals refuses, and has an index, which narwhals does not know.
"""

import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore._input.libraries import (
    as_narwhals,
    as_series,
    decoded,
    is_dask_frame,
    is_instance,
    is_pandas,
    is_plain,
    narwhals,
)
from robustcore._input.names import PANDAS, Names, column_of
from robustcore._input.numbers import real_numbers


def read_labelled(value: Any, name: str, named: bool = False) -> tuple[np.ndarray, Names] | None:
    """The cells and names of a frame, a series or a list of them; None for anything else.

    An eager Polars frame gives arrays as results, unless `named`.
    """
    if isinstance(value, list | tuple):
        return _read_list(value, name)
    if is_plain(type(value)):
        return None
    if is_dask_frame(value):
        value = value.compute()
    if is_instance(value, "pandas", "DataFrame"):
        return _read_pandas(value, name)
    if is_pandas(value) and _is_real(value.dtype):  # as `agg` hands over, once for each group
        return value.to_numpy(), Names([value.name], PANDAS, is_series=True)
    if (found := as_narwhals(value)) is None:
        return None
    nw = narwhals()
    if isinstance(found, nw.Series):
        cells = _series_cells(found, name)
        shapes = (cells.shape[1:],) if cells.ndim > 1 else None
        library = PANDAS if is_pandas(value) else None
        return cells, Names([found.name], library, shapes, is_series=True)
    if isinstance(found, nw.LazyFrame):
        found, named = found.collect(), True
    library = found.implementation if named or not found.implementation.is_polars() else None
    names, dtypes = Names(found.columns, library), set(found.schema.dtypes())
    if len(dtypes) == 1 and dtypes.pop() in (nw.Float32, nw.Float64):
        return found.to_numpy(), names
    return _read_columns(found.iter_columns(), len(found), names, name)


def column_names(value: Any) -> list | None:
    """The names of a frame's columns; None for anything else."""
    if is_pandas(value) or is_dask_frame(value):
        return list(value.columns) if value.ndim == 2 else None
    found = as_narwhals(value)
    if found is None or isinstance(found, narwhals().Series):
        return None
    return found.collect_schema().names()


def split_off(frame: Any, key: str) -> tuple[Any, Any]:
    """A frame without one of its columns, and that column."""
    if is_pandas(frame) or is_dask_frame(frame):
        return frame.drop(columns=key), frame[key]
    found = as_narwhals(frame).lazy().collect()
    return found.drop(key).to_native(), found[key]


def in_order(value: Any, labels: Iterable, name: str, turned: bool = False) -> Any:
    """A frame's columns for these labels, in this order; its rows, if `turned` and it has an index.

    A list of labelled rows counts as a frame. Anything without names is given back as it is.
    """
    if isinstance(value, list | tuple) and not turned:
        found = _read_list(value, name)
        if found is None or found[1].labels is None:
            return value
        return found[0][:, _places(labels, list(found[1].labels), name)]
    if turned:
        if not is_instance(value, "pandas", "DataFrame"):
            return value
        return value.take(_places(labels, list(value.index), name))
    if is_instance(value, "pyarrow", "RecordBatchReader"):  # it can be read only once
        value = value.read_all()
    if (offered := column_names(value)) is None:
        return value
    if (places := _places(labels, offered, name)) == list(range(len(offered))):
        return value
    if is_pandas(value) or is_dask_frame(value):
        return value.iloc[:, places]
    return as_narwhals(value).select([offered[j] for j in places]).to_native()


def same_columns(value: Any, labels: Iterable, name: str, other: str) -> Any:
    """`in_order`, for a table that must have neither more nor fewer columns than `other`."""
    wanted, offered = list(labels), column_names(value)
    if offered is not None and offered != wanted:
        known, present = ({column_of(label) for label in each} for each in (wanted, offered))
        for what, names in (("lacks", known - present), ("has", present - known)):
            if names:
                raise ValueError(
                    f"{name} must have the columns of {other}, but {what} "
                    f"{reprlib.repr(sorted(names))}"
                )
    try:
        return in_order(value, wanted, name)
    except ValueError as error:
        raise ValueError(str(error).replace(" X ", f" {other} ", 1)) from None


def _places(labels: Iterable, offered: list, name: str) -> list[int]:
    wanted = list(labels)
    if wanted == offered:
        return list(range(len(offered)))
    places = {label: place for place, label in enumerate(offered)}
    if len(places) < len(offered) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{name} cannot be matched to X by name, since column names repeat")
    as_text = {str(label): place for label, place in places.items()}
    found = [
        places.get(label, as_text.get(column_of(label)) if column_of(label) != str(label) else None)
        for label in wanted
    ]
    if missing := [label for label, place in zip(wanted, found, strict=True) if place is None]:
        raise ValueError(f"{name} lacks columns that X has: {reprlib.repr(missing)}")
    return list(dict.fromkeys(found))  # type: ignore[arg-type]


def _read_pandas(frame: Any, name: str) -> tuple[np.ndarray, Names]:
    names, dtypes = Names(frame.columns, PANDAS), set(frame.dtypes)
    if all(map(_is_real, dtypes)):
        return frame.to_numpy(_common_dtype(dtypes)), names
    columns = (as_series(column) for _, column in frame.items())
    return _read_columns(columns, len(frame), names, name)


def _is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _read_columns(columns: Iterable, n: int, names: Names, name: str) -> tuple[np.ndarray, Names]:
    nw = narwhals()
    parts, refused, fixed = [], [], set()
    for key, column in zip(names.columns, columns, strict=True):
        # NumPy would see numbers in these, but a category is no amount and a struct no vector.
        if column.dtype in (nw.Categorical, nw.Enum, nw.Struct):
            refused.append(key)
            continue
        if column.dtype == nw.Array:
            fixed.add(key)
        try:
            parts.append(_series_cells(column, f"column {key!r} of {name}"))
        except TypeError:
            refused.append(key)
    if refused:
        raise TypeError(
            f"{name} must hold real numbers, but has text, dates or other values in columns "
            f"{reprlib.repr(refused)}"
        )
    if any(part.ndim > 1 for part in parts):
        shapes = tuple(part.shape[1:] for part in parts)
        names = replace(names, shapes=shapes, fixed=frozenset(fixed))
    return side_by_side(parts, n), names


def side_by_side(parts: Sequence[np.ndarray], n: int) -> np.ndarray:
    """Columns of numbers and of vectors as one matrix."""
    blocks = [part.reshape(n, math.prod(part.shape[1:])) for part in parts]
    if len(blocks) <= 1:
        return blocks[0] if blocks else np.empty((n, 0))
    # Each block is then copied along its grain.
    order: Any = "F" if all(part.ndim == 1 for part in parts) else "C"
    shape = (n, sum(block.shape[1] for block in blocks))
    cells = np.empty(shape, _common_dtype({block.dtype for block in blocks}), order)
    return np.concatenate(blocks, axis=1, out=cells, casting="unsafe")


def _common_dtype(dtypes: set[np.dtype]) -> np.dtype:
    if len(dtypes) == 1:
        return next(iter(dtypes))
    single = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes)
    return np.dtype(np.float32 if single else np.float64)


def _series_cells(series: Any, name: str) -> np.ndarray:
    nw = narwhals()
    if series.dtype in (nw.Decimal, nw.Int128, nw.UInt128):  # NumPy has none of these
        series = series.cast(nw.Float64)
    return real_numbers(decoded(series).to_numpy(), name)


def _read_list(rows: Sequence, name: str) -> tuple[np.ndarray, Names] | None:
    """A list of series or frames, each with its labels in the order of the first that has any."""
    examples = dict(zip(map(type, rows), rows, strict=True))
    kinds = {k for k, row in examples.items() if is_pandas(row) or as_narwhals(row) is not None}
    if not kinds:
        return None
    arrays, first = [], None
    for k, row in enumerate(rows):
        found = read_labelled(row, name) if type(row) in kinds else None
        if found is None:
            arrays.append(row)
            continue
        cells, axes = found[0], [row.index if is_pandas(row) else None, found[1].labels]
        first = first or axes
        for axis, (own, wanted) in enumerate(zip(axes, first, strict=True)):
            if (order := _reordering(own, wanted, f"row {k} of {name}")) is not None:
                cells = cells.take(order, axis)
        arrays.append(cells)
    cells = real_numbers(arrays, name)
    labels = first[0] if first and cells.ndim == 2 else None
    return cells, Names([None], is_series=True) if labels is None else Names(labels)


def _reordering(own: Any, wanted: Any, name: str) -> list[int] | None:
    if own is None or wanted is None or own is wanted:
        return None
    if own.equals(wanted) if hasattr(own, "equals") else own == list(wanted):
        return None
    places = {label: place for place, label in enumerate(own)}
    if len(places) == len(own) == len(wanted) and places.keys() == set(wanted):
        return [places[label] for label in wanted]
    # The pieces of one long series share no row number, and so have nothing to be matched by.
    if np.asarray(own).dtype.kind in "iuM" and places.keys().isdisjoint(wanted):
        return None
    raise ValueError(
        f"{name} has the labels {reprlib.repr(list(own))}, but an earlier one has "
        f"{reprlib.repr(list(wanted))}; align them, or pass arrays to pair them by position"
    )
