"""The sets that a learner can play in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._input.arrays import finite_array
from robustcore._stored import Stored

# With losses and rates up to 1e100, sizes in this range keep every product and square finite.
MIN_SIZE, MAX_SIZE = 1e-40, 1e40


@dataclass(frozen=True)
class Simplex(Stored):
    """The probability vectors with `dim` entries.

    Examples
    --------
    >>> Simplex(3)
    Simplex(dim=3)
    """

    dim: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", integer(self.dim, "dim", 1))


@dataclass(frozen=True)
class Ball(Stored):
    """The vectors with `dim` entries and a Euclidean norm of at most `radius`.

    Examples
    --------
    >>> Ball(3, radius=2)
    Ball(dim=3, radius=2.0)
    """

    dim: int
    radius: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", integer(self.dim, "dim", 1))
        object.__setattr__(self, "radius", number(self.radius, "radius", MIN_SIZE, MAX_SIZE))


@dataclass(frozen=True, eq=False, init=False)
class Box(Stored):
    """The vectors with ``low <= x <= high`` in every entry. One of the two may be a number.

    Examples
    --------
    >>> Box(0, [1, 5])
    Box(low=array([0., 0.]), high=array([1., 5.]))
    """

    low: Floats
    high: Floats

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        low, high = finite_array(low, "low", (0, 1)), finite_array(high, "high", (0, 1))
        if low.ndim == high.ndim == 0:
            raise ValueError("low or high must be 1-D, to give the box its dimension")
        if low.ndim == high.ndim and len(low) != len(high):
            raise ValueError(f"low has {len(low)} entries, but high has {len(high)}")
        corners = np.array(np.broadcast_arrays(low, high))
        if np.abs(corners).max() > MAX_SIZE:
            raise ValueError(f"low and high must be at most {MAX_SIZE:g} in size")
        if (high - low).min() < MIN_SIZE:
            raise ValueError(f"high must exceed low in every entry, by at least {MIN_SIZE:g}")
        corners.flags.writeable = False
        object.__setattr__(self, "low", corners[0])
        object.__setattr__(self, "high", corners[1])

    @property
    def dim(self) -> int:
        """The number of entries."""
        return len(self.low)
