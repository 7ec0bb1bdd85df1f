"""Working coordinates, in which every cell has a slack that covers its rounding error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats
from robustcore._input.arrays import finite_array, real_array

# Of a cell's own size: the rounding of a short computation, such as an affine map.
_OWN_SLACK = 4 * np.finfo(np.float64).eps
# Of its column's spread: what is left of that rounding when centring has cancelled the size.
_SPREAD_SLACK = 2.0**-43
# With more digits, a computed float64 would too often pass for a decimal by chance.
_MOST_DIGITS = 14
# The same for one cell alone, with no column to bear it out.
_SHORT_DIGITS = 12
_LARGEST_EXACT_POWER_OF_TEN = 22
# Near 2**53 every float is whole, so being whole says nothing.
_LARGEST_WHOLE = 2.0**51
# Working coordinates stay within 2**±900, which leaves room for sums and for slack.
_MOST_EXPONENT = 900


class Cloud(NamedTuple):
    """Points, and how far each coordinate may be from the value that was meant."""

    values: Floats
    slack: Floats

    def take(self, rows: slice | list[int] | NDArray) -> "Cloud":
        return Cloud(
            np.ascontiguousarray(self.values[rows]), np.ascontiguousarray(self.slack[rows])
        )

    def columns(self, columns: list[int]) -> "Cloud":
        return Cloud(self.values.take(columns, axis=1), self.slack.take(columns, axis=1))


def read(value: ArrayLike, name: str, ndim: tuple[int, ...]) -> tuple[Floats, np.dtype]:
    """`value` as finite float64, and the float type to which its cells were rounded."""
    array = real_array(value, name)
    narrow = array.dtype.kind == "f" and array.dtype.itemsize < 8
    return finite_array(array, name, ndim), array.dtype if narrow else np.dtype(np.float64)


def lower_median(values: Floats) -> Floats:
    """A median of each column that is one of its cells, and so cannot overflow."""
    middle = (len(values) - 1) // 2
    return np.partition(values, middle, axis=0)[middle]


class Frame:
    """A shift and a scale for each column of `X`, which add no rounding error to its rows.

    A column of short decimals is read as the whole numbers that were typed, and centred exactly,
    so that its offset costs no precision. Then powers of two make all columns' slack alike.
    """

    def __init__(self, X: ArrayLike) -> None:
        data, self._dtype = read(X, "X", (1, 2))
        self.is_vector = data.ndim == 1
        self.data = data.reshape(len(data), -1)
        self._find_decimals()
        self._choose_scales()
        self.rows = self.place(self.data, self._dtype)

    def place(self, points: Floats, dtype: np.dtype | type = np.float64) -> Cloud:
        """`points` in working coordinates. None has any effect on another."""
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = points * self._power
            values = sizes - self._shift
            for step in self._steps if self._is_decimal.any() else ():
                whole = np.rint(values / step) * step
                decimal = (whole + self._shift) / self._power
                typed = (decimal.astype(dtype) == points) | (decimal.astype(self._dtype) == points)
                typed &= self._is_decimal
                values, sizes = np.where(typed, whole, values), np.where(typed, 0, sizes)
            sizes = np.ldexp(np.maximum(np.abs(sizes), np.abs(values)), -self._exponent)
            values = np.ldexp(values, -self._exponent)
        # A point that this moves is beyond all rows before and after.
        limit = 2.0 ** (_MOST_EXPONENT + 8)
        slack = _OWN_SLACK * np.minimum(sizes, limit) + self._least_slack
        if points.shape[1] == 1:
            # Mapping one column keeps equal numbers equal and never swaps two.
            slack[:] = 0
        return Cloud(np.ascontiguousarray(values.clip(-limit, limit)), np.ascontiguousarray(slack))

    def slack_at(self, values: Floats, columns: list[int]) -> Floats:
        """The slack of points that were computed in these `columns` of working coordinates."""
        return _OWN_SLACK * np.abs(values) + self._least_slack[columns]

    def restore(self, values: Floats) -> Floats:
        """Working coordinates in the units of `X`."""
        return (np.ldexp(values, self._exponent) + self._shift) / self._power

    def _find_decimals(self) -> None:
        largest = np.abs(self.data).max(axis=0)
        digits = min(np.finfo(self._dtype).precision, _MOST_DIGITS)
        places = digits - 1 - np.floor(np.log10(np.where(largest > 0, largest, 1)))
        power = np.array([float(10**p) for p in range(_LARGEST_EXACT_POWER_OF_TEN + 1)])[
            places.clip(0, _LARGEST_EXACT_POWER_OF_TEN).astype(int)
        ]
        whole = np.rint(self.data * power)
        matches = (whole / power).astype(self._dtype) == self.data
        self._is_decimal = matches.all(axis=0) & (largest <= _LARGEST_WHOLE)
        self._power = np.where(self._is_decimal, power, 1.0)
        whole = np.where(self._is_decimal, whole, 0) if self._is_decimal.any() else 0 * power[None]
        self._shift = lower_median(whole)
        # Another point counts as typed if it is on the rows' own grid, or short in its own right.
        grid = np.gcd.reduce((whole - self._shift).astype(np.int64), axis=0)
        short = np.minimum(self._power, 10 ** max(digits - _SHORT_DIGITS, 0))
        finest = np.gcd.reduce(np.array([grid, self._shift, short], dtype=np.int64))
        self._steps = np.where(grid > 0, grid, _LARGEST_WHOLE), finest

    def _choose_scales(self) -> None:
        scaled = self.data * self._power
        values = np.where(self._is_decimal, np.rint(scaled) - self._shift, scaled)
        middle = lower_median(values)
        # Halves cannot overflow. Zeros are left out so that a mostly constant column has a spread.
        gaps = np.sort(np.abs(values / 2 - middle / 2), axis=0)
        at = (np.count_nonzero(gaps == 0, axis=0) + len(gaps) - 1) // 2
        half_spread = gaps[at, np.arange(len(at))]
        typical = np.maximum(half_spread, np.abs(middle) * (_OWN_SLACK / _SPREAD_SLACK))
        exponent = np.frexp(typical)[1]
        reach = np.frexp(np.abs(values).max(axis=0))[1] - exponent
        excess = max(int(reach.max()) - _MOST_EXPONENT, 0)
        if excess > _MOST_EXPONENT:
            raise ValueError(
                f"column {reach.argmax()} of X has a cell over 1e540 times its spread; "
                "clip that cell"
            )
        self._exponent = exponent + excess
        self._least_slack = 2 * _SPREAD_SLACK * np.ldexp(half_spread, -self._exponent)
