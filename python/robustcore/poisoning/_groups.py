"""Groups within one class, grown and measured in the metric that all classes share."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats, Mask
from robustcore._groups.grow import Move, grow, separation
from robustcore._groups.metric import leverages

_SEPARATION = attrgetter("separation")


class Group(NamedTuple):
    members: Mask
    separation: float


def distinct_groups(
    white: Floats, seeds: Iterable[Mask], squares: Floats, others: int
) -> list[Group]:
    """The clearest that each seed grows into, the clearest first, less those that repeat one.

    `white` is one class, `squares` are the metric's, and `others` counts the other rows.
    """

    def measured(move: Move) -> Group:
        inside, outside = move.line[move.members], move.line[~move.members]
        # A yes-or-no feature splits a class cleanly, but then it varies in the other classes too.
        fitted = white @ move.direction
        elsewhere = (squares @ move.direction**2 - fitted @ fitted) / max(others, 1)
        variances = max(inside.var(ddof=1) + outside.var(ddof=1), float(elsewhere))
        return Group(
            move.members, separation(inside.mean() - outside.mean(), variances, len(inside))
        )

    leverage = leverages(white)
    paths = [[measured(move) for move in grow(white, leverage, seed)] for seed in seeds]
    grown = [max(path, key=_SEPARATION) for path in paths if path]
    groups, covered = [], np.zeros(len(white), dtype=bool)
    for group in sorted(grown, key=_SEPARATION, reverse=True):
        if group.separation > 0 and covered[group.members].mean() < 0.5:
            groups.append(group)
            covered |= group.members
    return groups
