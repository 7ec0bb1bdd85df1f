"""Two libraries call an estimator as they would `np.mean`, and mean something else by `axis`.

Both pass a bare array, so only the caller's name tells such a call from a user's. A public
function must call `axis_meant` and `holds_samples` directly.
"""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from robustcore._input.table import Axis, row_axes


class _Unsaid(int):
    """Zero, as a default that can be told from a zero that was passed."""


FIRST_AXIS: Axis = _Unsaid(0)


def axis_meant(axis: Axis) -> Axis:
    """xarray's ``reduce`` passes no `axis` when it wants all dimensions reduced."""
    if axis is not FIRST_AXIS:
        return axis
    caller = sys._getframe(1).f_back if "xarray" in sys.modules else None
    return None if caller and caller.f_globals.get("__name__", "").startswith("xarray.") else 0


def holds_samples(X: Any, axis: Axis) -> bool:
    """Whether the other axes run over separate samples, and so are no row's columns.

    `scipy.stats` stacks its resamples so, and xarray its rolling and coarsened windows.
    """
    if axis is None or (type(axis) is int and axis == 0) or getattr(X, "ndim", 0) < 2:
        return False
    return any(
        module.startswith("scipy.stats.")
        or (module.startswith("xarray.") and module.endswith(".rolling"))
        for module in _sources_of_axis()
    )


def one_sample_a_row(X: Any, axis: Axis) -> tuple[Any, tuple[int, ...]]:
    """An array that `holds_samples` as a matrix, and the shape in which the samples were laid."""
    axes = row_axes(axis, X.ndim)
    shape = tuple(length for k, length in enumerate(X.shape) if k not in axes)
    last = np.moveaxis(X, axes, range(-len(axes), 0))
    return last.reshape(np.prod(shape, dtype=int), -1), shape


def _sources_of_axis() -> Iterator[str]:
    """The modules of the public function's callers, as far up as `axis` can have been handed."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    while frame.f_back:
        frame = frame.f_back
        yield (module := frame.f_globals.get("__name__", ""))
        if not (module.startswith("xarray.") or _can_take_axis(frame.f_code)):
            return


def _can_take_axis(code: CodeType) -> bool:
    return (
        "axis" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        or "axis" in code.co_freevars
        or bool(code.co_flags & inspect.CO_VARKEYWORDS)
    )
