"""A Dask frame as a Dask array, so that its rows stay on the workers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robustcore._input.arrays import cells_and_names, real_array
from robustcore._input.frames import side_by_side
from robustcore._input.names import Names


def as_array(frame: Any) -> tuple[Any, Names]:
    """It takes one pass, since only the partitions know their lengths and those of vectors."""
    import dask
    import dask.array as da

    parts = frame.to_delayed()
    surveys = dask.compute(*map(dask.delayed(_survey), parts))
    found = [(part, *survey) for part, survey in zip(parts, surveys, strict=True) if survey]
    if not found:
        raise ValueError("X is empty: it has no rows")
    _, lengths, dtypes, every_names = zip(*found, strict=True)
    names = replace(every_names[0], shapes=_common_shapes(every_names))
    shapes, dtype = names.shapes, np.result_type(*dtypes)
    if names.is_series:
        row_shape = shapes[0] if shapes else ()
    else:
        row_shape = (sum(map(math.prod, shapes)) if shapes else len(names.columns),)
    chunks = [
        da.from_delayed(
            dask.delayed(_cells)(part, shapes, row_shape, dtype), (n, *row_shape), dtype
        )
        for (part, *_), n in zip(found, lengths, strict=True)
    ]
    return da.concatenate(chunks), names


def _survey(part: Any) -> tuple | None:
    if not len(part):
        return None
    cells, names = cells_and_names(part, "X")
    return len(cells), cells.dtype, names


def _common_shapes(every_names: tuple[Names, ...]) -> tuple | None:
    """A partition in which a column of vectors is all null takes it for a column of numbers."""
    known = [names.shapes for names in every_names if names.shapes]
    shapes = []
    for name, own in zip(every_names[0].columns, zip(*known, strict=True), strict=False):
        if len(set(own) - {()}) > 1:
            raise ValueError(f"column {name!r} of X is ragged: its rows differ in length")
        shapes.append(max(own))
    return tuple(shapes) or None


def _cells(part: Any, shapes: tuple | None, row_shape: tuple, dtype: np.dtype) -> np.ndarray:
    n = len(part)
    if shapes is None:
        return real_array(part, "X").astype(dtype, copy=False)
    columns = [part] if part.ndim == 1 else [column for _, column in part.items()]
    blocks = [
        np.full((n, *shape), np.nan, dtype) if column.isna().all() else real_array(column, "X")
        for column, shape in zip(columns, shapes, strict=True)
    ]
    if tuple(block.shape[1:] for block in blocks) != shapes:
        raise ValueError("X is ragged: a column holds both numbers and vectors")
    return side_by_side(blocks, n).reshape(n, *row_shape).astype(dtype, copy=False)
