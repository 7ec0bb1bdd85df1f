"""Whatever holds real numbers, as a NumPy array."""

import reprlib
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats
from robustcore._input.libraries import is_instance, is_sparse

#: NumPy has no bfloat16. The core reads the bits in place, from a field of that name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)

# NumPy would turn each of these into a float.
_NOT_REAL: tuple[tuple[tuple[type, ...], str], ...] = (
    ((complex, np.complexfloating), "is complex"),
    ((str, bytes), "holds text"),
    ((np.datetime64, np.timedelta64), "holds datetimes or durations"),
)


def real_array(value: ArrayLike, name: str, packed: bool = False) -> np.ndarray:
    """View `value` as an array of real numbers, of any dtype; masked cells become NaN.

    bfloat16 becomes float32, or with `packed` a view as `BFLOAT16`.
    """
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if value is None:
        raise TypeError(f"{name} must hold real numbers, not None")
    value = _unwrapped(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    if array.dtype.type.__name__ == "bfloat16" or array.dtype == BFLOAT16:
        array = np.require(array.view(BFLOAT16), requirements="A")
        return array if packed else widened(array)
    kinds = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    for refused, what in _NOT_REAL:
        if any(issubclass(kind, refused) for kind in kinds):
            raise TypeError(f"{name} {what}; it must hold real numbers")
    if array.dtype.kind == "O":
        if array.ndim and any(issubclass(kind, list | np.ndarray) for kind in kinds):
            return real_array(array.tolist(), name)
        if (pandas := sys.modules.get("pandas")) and type(pandas.NA) in kinds:
            array = np.where(pandas.isna(array), np.nan, array)
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers")
    return array


def widened(array: np.ndarray) -> np.ndarray:
    """`BFLOAT16` as float32, which holds it exactly. Any other array is left as it is."""
    if array.dtype != BFLOAT16:
        return array
    bits = array.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def _unwrapped(value: Any, name: str) -> Any:
    """`value`, taken out of any container that `np.asarray` would refuse or misread."""
    if is_sparse(value):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if is_instance(value, "torch", "Tensor"):
        return _from_tensor(value, name)
    if is_instance(value, "pandas", "DataFrame"):
        return _from_pandas(value, name)
    if is_instance(value, "pandas", "Series") and value.dtype.kind in "biuf":
        return _from_pandas(value.to_frame(), name)[:, 0]
    if is_instance(value, "polars", "DataFrame"):
        # Polars would read a date as a count of days.
        odd = [key for key, t in value.schema.items() if t.is_temporal() or t.to_python() is str]
        _refuse_columns(odd, name)
    if is_instance(value, "polars.dataframe.group_by", "GroupBy"):
        raise TypeError(f"{name} is a Polars group-by; pass the frame, and its labels as by=")
    if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.nan, real_array(value.data, name))
    if isinstance(value, list | tuple) and any(
        kind is not np.ndarray and hasattr(kind, "ndim") and not issubclass(kind, np.generic)
        for kind in set(map(type, value))
    ):
        rows = [_unwrapped(row, name) for row in value]
        packed = [isinstance(row, np.ndarray) and row.dtype == BFLOAT16 for row in rows]
        if all(packed):
            return rows
        return [widened(row) if alone else row for row, alone in zip(rows, packed, strict=True)]
    return value


def _from_tensor(tensor: Any, name: str) -> np.ndarray:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is sparse; pass {name}.to_dense()")
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on device {tensor.device}; pass {name}.cpu()")
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def _from_pandas(frame: Any, name: str) -> np.ndarray:
    """Nullable and mixed columns would come out as Python objects."""
    dtypes = set(frame.dtypes)
    if len(dtypes) <= 1 and all(isinstance(t, np.dtype) and t.kind in "biufc" for t in dtypes):
        return frame.to_numpy()
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        numeric = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")
        holds = sys.modules["pandas"].api.types.infer_dtype
        _refuse_columns([key for key, cells in frame.items() if holds(cells) not in numeric], name)
        frame = frame.where(frame.notna(), np.nan)
    stored = (getattr(dtype, "subtype", dtype) for dtype in dtypes)  # of a sparse column
    single = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in stored)
    return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _refuse_columns(columns: list[object], name: str) -> None:
    if columns:
        raise TypeError(
            f"{name} must hold real numbers, but has text, dates or other values in columns "
            f"{reprlib.repr(columns)}"
        )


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
