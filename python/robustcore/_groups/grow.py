"""From a seed to a group, and how far apart a group must be to count as foreign."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats, Mask
from robustcore._common.scale import MAD_TO_SD

FEWEST_ROWS = 4
#: The separation that convicts a group with other evidence against it, and one with none. Halves
#: of a Gaussian reach 2.7, and styles of handwritten digits about 5.5.
APART_IF_SUSPECT, APART = 3.5, 6.5
#: Where a table is made of groups, a foreign one is this many times as separated as those are.
BEYOND_NATURAL = 1.8

_MOST_MOVES = 20
# A group is cut off within this stretch of the way from the other rows' median to its own. Past
# the middle, so that a seed sheds the natural rows that came with it.
_CUT = (0.55, 0.7)


class Move(NamedTuple):
    """Some rows, the direction that best tells them from the rest, and a new cut along it."""

    members: Mask
    direction: Floats
    line: Floats
    cut: float


def grow(white: Floats, leverage: Floats, members: Mask) -> Iterator[Move]:
    """Alternate between Fisher's discriminant for the members and a cut along it."""
    for _ in range(_MOST_MOVES):
        if not is_minority(members):
            return
        # Ridge regression of membership on the rows. Each row is placed by the fit that leaves
        # it out, since in many dimensions a fitted line would separate any rows at all.
        target = members - members.mean()
        direction = target @ white
        line = (white @ direction - leverage * target) / (1 - leverage)
        yield Move(members, direction, line, cut := cut_between(line, members))
        if np.array_equal(line > cut, members):
            return
        members = line > cut


def settle(line: Floats, members: Mask) -> float:
    """`grow` on a line that cannot turn. The cut is infinite if no minority holds together."""
    for _ in range(_MOST_MOVES):
        if not is_minority(members):
            return np.inf
        cut = cut_between(line, members)
        if np.array_equal(line > cut, members):
            break
        members = line > cut
    return cut


def is_minority(members: Mask) -> bool:
    return FEWEST_ROWS <= int(np.count_nonzero(members)) < len(members) / 2


def cut_between(line: Floats, members: Mask) -> float:
    """About where a row is as likely to be a member as not, if both sides are Gaussian."""
    inside, outside = line[members], line[~members]
    middle, variance = middle_and_variance(outside)
    if (gap := _median(inside) - middle) <= 0:
        return np.inf
    way = 0.5 + variance / gap / gap * math.log(len(outside) / len(inside))
    return middle + gap * min(max(way, _CUT[0]), _CUT[1])


def middle_and_variance(places: Floats) -> tuple[float, float]:
    """By medians, since the places may hold a second group."""
    middle = _median(places)
    return middle, (MAD_TO_SD * _median(np.abs(places - middle))) ** 2


def _median(places: Floats) -> float:
    """Of an even number, the upper one. `np.median` takes five times as long on short lines."""
    return float(np.partition(places, half := len(places) // 2)[half])


def separation(gap: float, variances: float, count: int) -> float:
    """A gap over the typical spread of its two sides, whose `variances` are summed."""
    if gap <= 0:
        return 0.0
    # Small groups look clear by chance, so about one standard error comes off.
    return float(gap / max(np.sqrt(variances / 2), 1e-6 * gap) / (1 + 1 / np.sqrt(2 * count)))
