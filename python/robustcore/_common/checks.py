"""Checks of small arguments, with errors that name the argument and the cause."""

import math
import numbers

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def number(
    value: object, name: str, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> float:
    """`value` as a finite float between `low` and `high`; `ends` is "[]", "[)", "(]" or "()"."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    try:
        x = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None
    if not math.isfinite(x):
        raise ValueError(f"{name} must be finite, not {x}")
    if x < low or x > high or (x == low and ends[0] == "(") or (x == high and ends[1] == ")"):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {x:g}")
    return x


def integer(value: object, name: str, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`, both included."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    k = int(value)
    if not low <= k <= high:
        limit = f"at least {low}" if k < low else f"at most {high}"
        raise ValueError(f"{name} must be {limit}, not {k}")
    return k


def choice(value: object, name: str, options: tuple[str, ...]) -> str:
    """`value`, which must be one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def flag(value: object, name: str) -> bool:
    """`value`, which must be True or False."""
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {type(value).__name__}")


def refuse_together(clash: bool, one: str, other: str) -> None:
    if clash:
        raise ValueError(f"{one} does not work with {other}")
