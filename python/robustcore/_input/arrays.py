"""Whatever holds real numbers, as a NumPy array."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats
from robustcore._input.frames import read_labelled
from robustcore._input.names import Names
from robustcore._input.numbers import REAL_CODES, real_numbers, widened

__all__ = ["cells_and_names", "finite_array", "real_array", "widened"]


def cells_and_names(
    value: Any, name: str, packed: bool = False, named: bool = False
) -> tuple[np.ndarray, Names | None]:
    """`real_array`, and the names that `value` has. `named` is `read_labelled`'s."""
    if type(value) is np.ndarray and value.dtype.char in REAL_CODES and value.dtype.isbuiltin < 2:
        return value, None
    return read_labelled(value, name, named) or (real_numbers(value, name, packed), None)


def real_array(value: ArrayLike, name: str, packed: bool = False) -> np.ndarray:
    """View `value` as an array of real numbers, of any dtype; masked and null cells become NaN.

    bfloat16 and narrower types become float32, or with `packed` `BFLOAT16`.
    """
    return cells_and_names(value, name, packed)[0]


def finite_array(value: ArrayLike, name: str, ndim: int | tuple[int, ...] | None = None) -> Floats:
    """`value` as a non-empty, finite float64 array. It may share memory with `value`."""
    array = real_array(value, name).astype(np.float64, copy=False)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        wanted = " or ".join(f"{k}-D" for k in allowed)
        raise ValueError(f"{name} must be {wanted}, but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN, infinity or a masked cell")
    return array
