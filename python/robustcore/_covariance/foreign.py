"""Which groups are foreign, and which are the table's own."""

from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Mask
from robustcore._covariance.candidates import Candidates, Group
from robustcore._covariance.model import ROWS_PER_COLUMN
from robustcore._covariance.space import Points, Space
from robustcore._groups.grow import APART, BEYOND_NATURAL

# More groups than this are the table's own.
_MOST_GROUPS = 5
# So is a group with this share of the rows. Beside a Gaussian, several may hold the larger one.
_MOST_SHARE, _MOST_SHARE_IF_GAUSSIAN = 1 / 3, 0.45
# Beside a Gaussian this separation convicts: a tenth of the rows, moved by 4 deviations, has 3.6.
_APART_IF_GAUSSIAN = 3.0
# Elsewhere the valley beside a group must be this empty.
_GAP = 0.15
# A spray needs less, as it is measured in logarithms: one four times as wide has about this much.
_APART_IF_SPRAY = 4.0
# A group is the table's own if the reference holds this much of the share that it should.
_VOUCHED = 1 / 3
# A flag explains its rows' place if it has this many, and this share of them lies in the group.
_FLAG_ROWS, _FLAG_SHARE = 5, 0.8
# If flags explain this share of a group, its other rows are strays of the body.
_EXPLAINED = 0.95


class Peeled(NamedTuple):
    """A group, its rows among all that were searched, and the flags whose rows it spares."""

    group: Group
    rows: Mask
    spared: Mask
    native: bool


class Verdict(NamedTuple):
    """The groups in the order in which they were found, and which of them are foreign."""

    peeled: list[Peeled]
    convicted: list[bool]

    def of_searched(self, points: Points) -> Mask:
        """Which of the searched rows are foreign. Each was placed as if it were new."""
        return self._foreign(points, [each.rows for each in self.peeled])

    def of_new(self, points: Points) -> Mask:
        return self._foreign(points, [group.line(points) > group.cut for group, *_ in self.peeled])

    def _foreign(self, points: Points, memberships: list[Mask]) -> Mask:
        foreign, placed = np.zeros((2, len(points.flags)), dtype=bool)
        for each, convicted, members in zip(self.peeled, self.convicted, memberships, strict=True):
            if convicted and not each.native:
                foreign |= members & ~placed & ~points.flags[:, each.spared].any(axis=1)
            placed |= members
        return foreign


def judge(points: Points, vouched: Mask, known: list[Mask], space: Space, threads: int) -> Verdict:
    """Peel off the clearest group, again and again, and hold each against what is then left.

    If that is one Gaussian cloud, any clear group is foreign. Otherwise a group must be far apart,
    and much more so than the clearest that is left.
    """
    peeled: list[Peeled] = []
    left, group = np.ones(len(vouched), dtype=bool), None
    while left.sum() >= ROWS_PER_COLUMN * max(len(space.blur) / 2, 2):
        look = Candidates(points.take(left), vouched[left], space, threads)
        group = look.clearest(rows[left] for rows in known)
        if group is None or group.separation < _APART_IF_GAUSSIAN * (1 + group.members.mean() / 2):
            small = all(each.native or each.rows.mean() < _MOST_SHARE for each in peeled)
            if peeled and small and look.is_gaussian():
                return Verdict(peeled, [True] * len(peeled))
            break
        rows = left.copy()
        rows[left] = group.members
        if len(peeled) == _MOST_GROUPS or (rows | ~left).mean() > _MOST_SHARE_IF_GAUSSIAN:
            break
        counts = points.flags[left].sum(axis=0)
        spared = (counts >= _FLAG_ROWS) & (points.flags[rows].sum(axis=0) >= _FLAG_SHARE * counts)
        explained = points.flags[rows][:, spared].any(axis=1).mean() >= _EXPLAINED
        trusted = vouched[rows].mean() > _VOUCHED * vouched.mean()
        peeled.append(Peeled(group, rows, spared, bool(explained or trusted)))
        left, group = left & ~rows, None

    return Verdict(peeled, _gross(peeled, group))


def _is_past_a_gap(group: Group) -> bool:
    least = _APART_IF_SPRAY if group.kind == "spray" else APART
    return group.separation >= least and group.valley <= _GAP


def _gross(peeled: list[Peeled], last: Group | None) -> list[bool]:
    """Which groups lie past a gap, and are much farther apart than the `last` and all others."""
    groups = [each.group for each in peeled]
    shares = [0.0 if each.native else float(each.rows.mean()) for each in peeled]
    strengths = [group.strength for group in groups]
    gross = [k for k, group in enumerate(groups) if _is_past_a_gap(group)]
    while gross:
        natural = [group for k, group in enumerate([*groups, last]) if group and k not in gross]
        # Crowds and sprays are excused only by their like.
        excused = [
            k
            for k in gross
            for other in natural
            if groups[k].kind in ("cluster", other.kind)
            and strengths[k] < BEYOND_NATURAL * other.separation
        ]
        if not excused and sum(shares[k] for k in gross) < _MOST_SHARE:
            break
        gross.remove(min(excused or gross, key=strengths.__getitem__))
    return [k in gross for k in range(len(groups))]
