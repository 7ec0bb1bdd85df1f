"""Two libraries call an estimator as they would `np.mean`, and mean something else by `axis`.

Both pass a bare array, so only the caller's name tells such a call from a user's. A public
function must call these directly.
"""

import sys
from typing import Any

import numpy as np

from robustcore._input.table import Axis


class _Unsaid(int):
    """Zero, as a default that can be told from a zero that was passed."""


FIRST_AXIS: Axis = _Unsaid(0)


def axis_meant(axis: Axis) -> Axis:
    """xarray's ``reduce`` passes no `axis` when it wants all dimensions reduced."""
    if axis is not FIRST_AXIS:
        return axis
    return None if "xarray" in sys.modules and _called_from("xarray.") else 0


def holds_resamples(X: Any, axis: Axis) -> bool:
    """`scipy.stats` stacks its resamples along the other axes. They are no row's columns."""
    last = type(axis) is int and axis == -1
    return last and isinstance(X, np.ndarray) and X.ndim > 1 and _called_from("scipy.stats.")


def _called_from(package: str) -> bool:
    caller = sys._getframe(2).f_back
    return caller is not None and caller.f_globals.get("__name__", "").startswith(package)
