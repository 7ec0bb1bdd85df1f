"""Checks of labelled examples and of the limits on their values."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats
from robustcore._input.arrays import finite_array, real_array
from robustcore._input.frames import column_names
from robustcore._input.libraries import as_series, decoded, is_pandas
from robustcore._input.numbers import has_mask, is_missing, under_mask

Box = tuple[ArrayLike, ArrayLike]


def examples(value: ArrayLike, name: str = "X") -> Floats:
    """`value` as a batch of examples of any shape, one for each index of the first axis."""
    array = finite_array(value, name)
    if array.ndim < 2:
        raise ValueError(
            f"{name} must hold one example per row, but has shape {array.shape}; "
            f"for a single example pass {name}[None]"
        )
    return array


def labels(value: ArrayLike, n: int, name: str = "y") -> np.ndarray:
    """`value` as one label, a number or text, for each of `n` examples."""
    series = None if is_pandas(value) else as_series(value)
    array = np.asarray(value) if series is None else decoded(series).to_numpy()
    if array.shape != (n,):
        raise ValueError(f"{name} must have shape ({n},), a label per row, not {array.shape}")
    # NumPy turns a NaN or a number into text if the list also holds text.
    cells = value if isinstance(value, list | tuple) and array.dtype.kind == "U" else array.tolist()
    if (has_mask(value) and under_mask(value)[1].any()) or any(map(is_missing, cells)):
        raise ValueError(f"{name} holds a missing label")
    if array.dtype.kind in "OU" and len({isinstance(cell, str) for cell in cells}) > 1:
        raise TypeError(f"{name} must be all numbers or all text")
    return array


def class_indices(y: np.ndarray, classes: np.ndarray, name: str = "y") -> NDArray[np.intp]:
    """The position of each label in `classes`."""
    position = {label: k for k, label in enumerate(classes.tolist())}
    try:
        return np.array([position[label] for label in y.tolist()], dtype=np.intp)
    except KeyError as error:
        known = np.array2string(classes, separator=", ", threshold=12)
        raise ValueError(f"{name} holds {error}, which is not among the classes {known}") from None


def require_same_names(axis: str, **pair: object) -> None:
    """Refuse two tables whose names along `axis`, "index" or "columns", say that they do not match.

    They would be paired by position. A Series counts as one row when columns are compared.
    """
    first, second = (_names(value, axis) for value in pair.values())
    if first is None or second is None or first == second or len(first) != len(second):
        return
    unnamed = list(range(len(first))) in (first, second) and set(first).isdisjoint(second)
    if not unnamed:
        raise ValueError(
            f"{' and '.join(pair)} differ in their {axis}: {reprlib.repr(first)} and "
            f"{reprlib.repr(second)}; align them, or pass arrays to pair them by position"
        )


def _names(value: Any, axis: str) -> list[object] | None:
    if is_pandas(value) and (axis == "index" or value.ndim == 1):
        return list(value.index)
    return column_names(value) if axis == "columns" else None


def box_limits(box: Box | None, X: Floats, name: str = "X") -> tuple[Floats, Floats]:
    """The least and the greatest value allowed in each cell of `X`, which must obey them."""
    try:
        low, high = (-np.inf, np.inf) if box is None else box
    except (TypeError, ValueError):
        raise ValueError(f"box must be a pair (low, high), not {box!r}") from None
    ends = [real_array(end, "box").astype(np.float64) for end in (low, high)]
    try:
        least, most = (np.broadcast_to(end, X.shape) for end in ends)
    except ValueError:
        raise ValueError(f"the ends of box do not broadcast to {name}'s shape {X.shape}") from None
    if not (least <= most).all():
        raise ValueError("box must be (low, high) with low <= high, and no NaN")
    if (least > X).any() or (most < X).any():
        raise ValueError(f"{name} lies outside box: it spans [{X.min():g}, {X.max():g}]")
    return least, most
