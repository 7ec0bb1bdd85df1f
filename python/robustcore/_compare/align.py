"""How far B must move to lie on A, so that one rule can judge both."""

from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats

# A median that this share of a sample repeats, and at least this many cells, is a level.
_TIED_SHARE, _FEWEST_TIED = 0.1, 3


class Alignment(NamedTuple):
    """For each column of the two samples."""

    medians: tuple[Floats, Floats]
    #: Flags, counts and mostly-zero columns. A move by a mean would split each level in two, and
    #: the rare values would look absurd beside that tiny spread. These move level onto level.
    on_levels: np.ndarray
    #: Among those, the ones whose levels do not meet as they are.
    displaced: np.ndarray
    #: Whether some other column's medians are further apart than its quartiles.
    apart: bool

    @classmethod
    def of(cls, A: Floats, B: Floats) -> "Alignment":
        (a, a_width), (b, b_width) = _median_and_width(A), _median_and_width(B)
        meet = (b == A).any(axis=0) | (a == B).any(axis=0)
        tied = _is_level(A, a) & _is_level(B, b)
        on_levels = meet | tied
        with np.errstate(over="ignore"):
            apart = (np.abs(b - a) > np.maximum(a_width, b_width)) & ~on_levels
        return cls((a, b), on_levels, tied & ~meet, bool(apart.any()))

    def move(self, means: tuple[Floats, Floats] | None = None) -> tuple[Floats, Floats]:
        """Where B's columns start and end: by their levels, and by these `means` if any."""
        end, start = (np.where(self.displaced, median, 0) for median in self.medians)
        if means is not None:
            free = ~self.on_levels & np.isfinite(means).all(axis=0)
            end[free], start[free] = means[0][free], means[1][free]
        return start, end


def _median_and_width(sample: Floats) -> tuple[Floats, Floats]:
    """The lower median, which is one of the cells, and the distance between the quartiles."""
    last = (np.count_nonzero(~np.isnan(sample), axis=0) - 1).clip(0)
    ranks = np.array([last // 4, last // 2, last - last // 4])
    lower, median, upper = np.nan_to_num(np.take_along_axis(np.sort(sample, axis=0), ranks, 0))
    with np.errstate(over="ignore"):
        return median, upper - lower


def _is_level(sample: Floats, values: Floats) -> np.ndarray:
    repeats = np.count_nonzero(sample == values, axis=0)
    return repeats >= max(_FEWEST_TIED, _TIED_SHARE * len(sample))
