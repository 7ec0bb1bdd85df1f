"""Numbers without labels, as a NumPy array: lists, masked arrays, tensors and narrow floats."""

import sys
from typing import Any

import numpy as np

from robustcore._input.libraries import is_instance, is_sparse

#: NumPy has no bfloat16. The core reads the bits in place, from a field of that name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)
#: NumPy's own bools, integers and floats. `dtype.kind` would not do: one float8 has the kind "f".
REAL_CODES = frozenset("?" + np.typecodes["AllInteger"] + np.typecodes["Float"])

# NumPy would turn each of these into a float.
_NOT_REAL: tuple[tuple[tuple[type, ...], str], ...] = (
    ((complex, np.complexfloating), "is complex"),
    ((str, bytes), "holds text"),
    ((np.datetime64, np.timedelta64), "holds datetimes or durations"),
)
_NEVER_WRAPPED = (int, float, list, tuple, type(None), np.generic)


def real_numbers(value: Any, name: str, packed: bool = False) -> np.ndarray:
    """`value` as an array of real numbers, of any dtype; masked cells become NaN.

    bfloat16 and narrower types become float32, or with `packed` `BFLOAT16`.
    """
    if value is None:
        raise TypeError(f"{name} must hold real numbers, not None")
    value = _unwrapped(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    if array.dtype.char in REAL_CODES and not is_narrow(array.dtype):
        return array
    if is_narrow(array.dtype):
        array = _as_bfloat16(array)
        return array if packed else widened(array)
    kinds = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    for refused, what in _NOT_REAL:
        if any(issubclass(kind, refused) for kind in kinds):
            raise TypeError(f"{name} {what}; it must hold real numbers")
    if array.dtype.kind != "O":
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers")
    if array.ndim and any(map(_is_vector, kinds)):
        return _stacked(array, name)
    if (pandas := sys.modules.get("pandas")) and type(pandas.NA) in kinds:
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from error


def is_narrow(dtype: np.dtype) -> bool:
    """Whether it is bfloat16, or one of the real types of 8 bits or fewer in `ml_dtypes`."""
    if dtype.type.__module__ != "ml_dtypes":
        return dtype == BFLOAT16
    return dtype.itemsize == 1 or dtype.name == "bfloat16"


def widened(array: np.ndarray) -> np.ndarray:
    """`BFLOAT16` as float32, which holds it exactly. Any other array is left as it is."""
    if array.dtype != BFLOAT16:
        return array
    bits = array.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def has_mask(value: object) -> bool:
    return (
        is_instance(value, "numpy.ma", "MaskedArray")
        or is_instance(value, "astropy.utils.masked", "Masked")
        or is_instance(value, "astropy.nddata", "NDData")
    )


def under_mask(value: Any) -> tuple[np.ndarray, np.ndarray]:
    """The cells of something that `has_mask`, and which of them are masked."""
    cells = np.asarray(value if isinstance(value, np.ndarray) else value.data)
    return cells, np.broadcast_to(np.asarray(value.mask, bool), cells.shape)


def is_missing(value: object) -> bool:
    # NaN differs from itself, and pandas' NA answers a comparison with NA.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _unwrapped(value: Any, name: str) -> Any:
    """`value`, taken out of any container that `np.asarray` would refuse or misread."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple):
        return _unwrapped_rows(value, name) if _holds_containers(value) else value
    if is_sparse(value):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if is_instance(value, "torch", "Tensor"):
        return _from_tensor(value, name)
    if has_mask(value):
        cells, masked = under_mask(value)
        return np.where(masked, np.nan, real_numbers(cells, name)) if masked.any() else cells
    return value


def _holds_containers(rows: list | tuple) -> bool:
    kinds = set(map(type, rows)) - {np.ndarray}
    if any(not issubclass(kind, _NEVER_WRAPPED) for kind in kinds):
        return True
    # A look at every cell would double the cost of a list of lists, so one row speaks for all.
    return bool(rows) and isinstance(rows[0], list | tuple) and _holds_containers(rows[0])


def _unwrapped_rows(rows: list | tuple, name: str) -> list:
    if len(units := {row.unit for row in rows if _has_unit(row)}) > 1:
        named = " and ".join(sorted(map(str, units)))
        raise ValueError(f"the rows of {name} are in different units, {named}; convert them to one")
    rows = [_unwrapped(row, name) for row in rows]
    packed = [isinstance(row, np.ndarray) and row.dtype == BFLOAT16 for row in rows]
    if all(packed):
        return rows
    return [widened(row) if alone else row for row, alone in zip(rows, packed, strict=True)]


def _has_unit(value: Any) -> bool:
    return is_instance(getattr(value, "unit", None), "astropy.units", "UnitBase")


def _from_tensor(tensor: Any, name: str) -> np.ndarray:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is sparse; pass {name}.to_dense()")
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on device {tensor.device}; pass {name}.cpu()")
    if tensor.dtype == torch.bfloat16 or (
        tensor.is_floating_point() and tensor.element_size() == 1
    ):
        bits = tensor.detach().resolve_neg().bfloat16().view(torch.int16)
        return bits.numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def _as_bfloat16(array: np.ndarray) -> np.ndarray:
    """Exact for every narrow type, and half the size of float32."""
    if array.itemsize == 1:
        every_value = np.arange(256, dtype=np.uint8).view(array.dtype).astype(np.float32)
        bits = (every_value.view(np.uint32) >> 16).astype(np.uint16)
        array = np.asarray(bits[array.view(np.uint8)])
    return np.require(array.view(BFLOAT16), requirements="A")


def _is_vector(kind: type) -> bool:
    return issubclass(kind, list | tuple) or (
        hasattr(kind, "ndim") and not issubclass(kind, np.generic)
    )


def _stacked(vectors: np.ndarray, name: str) -> np.ndarray:
    """An array whose objects are vectors, with their axes after its own. A null gives NaN."""
    whole = {kind for kind in set(map(type, vectors.flat)) if _is_vector(kind)}
    present = np.array([type(cell) in whole or not is_missing(cell) for cell in vectors.flat])
    rows = real_numbers(vectors.ravel()[present].tolist(), name)
    if not present.all():
        dtype = rows.dtype if rows.dtype.kind == "f" else np.float64
        given, rows = rows, np.full((len(present), *rows.shape[1:]), np.nan, dtype)
        rows[present] = given
    return rows.reshape(*vectors.shape, *rows.shape[1:])
