"""The lengths that kept rows have. In many dimensions the rows lie on a thin, hollow shell."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robustcore._common.checks import Floats
from robustcore._scores.company import UPPER
from robustcore._stored import Stored

# A Gaussian row's length to this power is about Gaussian (Wilson and Hilferty 1931).
_POWER = 2 / 3
# A length that this share of the rows reaches is not rare; and that quantile in deviations.
_RARE, _RARE_DEVIATIONS = 0.01, 2.326
# Normalised rows differ only by rounding, so no spread is less than this share of the length.
_LEAST_SPREAD = 0.005
# A length says nothing until it is this many spreads out, and then scores this much for each. So
# it reorders no ordinary rows, and the centre of a cloud in a few dimensions stays typical.
_SILENT, _SLOPE = 5.0, 3.0


@dataclass(frozen=True, eq=False)
class Band(Stored, kind="ScoreBand"):
    """The usual length, and the relative spreads below it and above it."""

    usual: float
    below: float
    above: float

    @classmethod
    def learn(cls, lengths: Floats, d: int) -> Self | None:
        """From rows of `d` columns; None if they have no usual length."""
        usual = float(np.quantile(lengths, 0.5, method="lower"))
        if not 0 < usual < np.inf:
            return None
        shares = [_RARE, 1 - UPPER, UPPER, 1 - _RARE]
        reached = np.quantile(lengths, shares, method="nearest")
        shortest, short, long, longest = np.abs((reached / usual) ** _POWER - 1).tolist()
        below = max(shortest / _RARE_DEVIATIONS, short, _LEAST_SPREAD)
        above = max(longest / _RARE_DEVIATIONS, long, _LEAST_SPREAD)
        # Dead rows may be many, and must not excuse each other where Gaussian rows never come.
        return cls(usual, min(below, max(short, (2 / (9 * d)) ** 0.5)), above)

    def too_short(self, lengths: Floats) -> Floats:
        """The score of each length for being short, or minus infinity."""
        return _score((1 - (lengths / self.usual) ** _POWER) / self.below)

    def too_long(self, lengths: Floats) -> Floats:
        """The same for being long."""
        return _score(((lengths / self.usual) ** _POWER - 1) / self.above)


def _score(spreads: Floats) -> Floats:
    return np.where(spreads > _SILENT, _SLOPE * (spreads - _SILENT), -np.inf)
