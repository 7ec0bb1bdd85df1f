"""Groups that would distort a covariance: far rows, a shell, a crowd, or a group to one side."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from robustcore._common.checks import Floats, Mask
from robustcore._covariance.cloud import Cloud, nearest
from robustcore._covariance.space import Points, Space
from robustcore._groups import seeds
from robustcore._groups.grow import (
    APART,
    grow,
    is_minority,
    middle_and_variance,
    separation,
    settle,
)
from robustcore._groups.metric import leverages, squared_lengths

Line: TypeAlias = Callable[[Points], Floats]

#: Far rows lie past a gap of this ratio, or of the smaller one beyond a Gaussian cloud.
GAP, _GAP_IF_GAUSSIAN = 2.0, 1.2
# The chance that a Pareto tail shows such a gap, judged by this many spacings beneath it.
_GAP_CHANCE, _SPACINGS = 0.01, 30
# A cluster's separation is divided by one and this many times its share.
_COST_OF_SHARE = 2.0
# A spray is this many times as wide as the other rows.
_SPRAY = 2.5
# Tails of these shares are grown into groups.
_TAILS = (0.05, 0.2)
# A valley is measured in windows that reach this share of the way from the cut to the group.
_WINDOW = 0.3
_NO_VALLEY = 1.2
# Squared skew and a quarter of the squared kurtosis: what a cut leaves in a Gaussian, and what the
# pursuit finds in one by chance, for each column a row.
_LOPSIDED, _LOPSIDED_BY_CHANCE = 0.12, 7.0
# Lines are clipped here for that test, since the pursuit turns toward any stray row.
_STRAY = 3.0
# Fewer rows could pass for Gaussian whatever they are.
_FEWEST_GAUSSIAN, _GAUSSIAN_ROWS_PER_AXIS = 100, 20
# The gain in log-likelihood that a search finds in Gaussian rows: a constant, and some a column.
_CHANCE = (15.0, 0.5)
# As a share of a line's variance. A group of copies would otherwise have an infinite likelihood.
_LEAST_VARIANCE = 0.02**2
# A crowd is sought about this many rows. It holds this share of the rows, and at least this many.
_PROBES, _CROWD_SHARE, _CROWD_ROWS = 128, 0.02, 10
# It has at most this share of the rows' variance, and reaches this many times its own. Twice that
# reach adds only this share of rows: the inner rows of any cloud are close, but so are the next.
_CROWD_VARIANCE, _CROWD_REACH, _CROWD_HALO, _CROWD_MOVES = 0.15, 3.0, 0.2, 4


class Group(NamedTuple):
    """The rows that lie beyond `cut` on `line`. `places` holds those of the rows searched."""

    separation: float
    #: The rows about the cut over those about the group's middle. A tail has 2 or more.
    valley: float
    places: Floats
    line: Line
    cut: float
    #: A crowd is far tighter than the other rows, and a spray far wider.
    kind: Literal["crowd", "cluster", "spray"] = "cluster"

    @property
    def members(self) -> Mask:
        return self.places > self.cut

    @property
    def strength(self) -> float:
        """A large cluster must be farther apart, as it costs more if it is removed wrongly."""
        cost = _COST_OF_SHARE * float(self.members.mean()) if self.kind == "cluster" else 0
        return self.separation / (1 + cost)


@dataclass(frozen=True)
class Candidates:
    """One look at some points. The user has `vouched` for some of them."""

    points: Points
    vouched: Mask
    space: Space
    threads: int

    def clearest(self, known: Iterable[Mask]) -> Group | None:
        """`known` are the groups that the mean's search saw."""
        # Far rows and crowds bend the metric in which the other searches work.
        found = list(self._far()) or list(self._crowd())
        if not any(group.strength >= APART for group in found):
            found += [*self._shells, *self._aside(known)]
        found = [group for group in found if group.valley <= _NO_VALLEY]
        return max(found, key=lambda group: group.strength, default=None)

    def is_gaussian(self) -> bool:
        """In their distances, and along the directions in which they are least so."""
        n, d = self._white.shape
        fewest = 0 if self.space.axes is None else _GAUSSIAN_ROWS_PER_AXIS * d
        if n < max(fewest, _FEWEST_GAUSSIAN) or not self.cloud.is_gaussian():
            return False
        lines = (self._lines / self._lines.std(axis=1, keepdims=True)).clip(-_STRAY, _STRAY)
        lines /= lines.std(axis=1, keepdims=True)
        skew, kurtosis = (lines**3).mean(axis=1), (lines**4).mean(axis=1) - 3
        return bool((skew**2 + kurtosis**2 / 4).max() < _LOPSIDED + _LOPSIDED_BY_CHANCE * d / n)

    @cached_property
    def cloud(self) -> Cloud:
        return self._cloud_of(np.ones(len(self.vouched), dtype=bool))

    @cached_property
    def _core(self) -> Cloud:
        n, d = self.points.coordinates.shape
        return Cloud.tightest(
            self.points.coordinates, (n + d + 1) // 2, self.space.blur, self.threads
        )

    @cached_property
    def _white(self) -> Floats:
        return self.cloud.metric.white(self.points.coordinates)

    @cached_property
    def _lines(self) -> Floats:
        return seeds.least_gaussian_lines(self._white)

    def _cloud_of(self, inner: Mask) -> Cloud:
        return Cloud.of(self.points.coordinates, inner, self.space.blur, self.threads)

    def _radii(self, cut_of: Callable[[Floats], float]) -> Iterator[tuple[Floats, Line, bool]]:
        """Distances from the rows within a first cut, and whether those rows are Gaussian."""
        if self.space.axes is not None:
            # Axes bend toward any long row, so a distance along them would flatter the others.
            yield self.points.lengths[:, 0], lambda points: points.lengths[:, 0], False
            yield self.points.lengths[:, 1], lambda points: points.lengths[:, 1], False
            return
        radii = np.sqrt(self._core.squares)
        if (cut := cut_of(radii)) < np.inf:
            cloud = self._cloud_of(radii <= cut)
            metric = cloud.metric
            yield (
                np.sqrt(cloud.squares),
                lambda points: np.sqrt(squared_lengths(metric.white(points.coordinates))),
                cloud.is_gaussian(),
            )

    def _far(self) -> Iterator[Group]:
        def cut_of(radii: Floats, ratio: float = _GAP_IF_GAUSSIAN) -> float:
            return gap(radii, ratio, radii[self.vouched].max(initial=0))

        for radii, line, gaussian in self._radii(cut_of):
            cut = cut_of(radii) if gaussian else cut_of(radii, GAP)
            if cut < np.inf:
                middle, variance = middle_and_variance(radii[radii <= cut])
                reach = radii[radii > cut].min() - middle
                apart = reach / max(np.sqrt(variance), 1e-6 * reach)
                yield self._with_kind(Group(apart, 0, radii, line, cut))

    @cached_property
    def _shells(self) -> list[Group]:
        """In logarithms, where a wider copy of the rows is as narrow as they are."""

        def cut_of(radii: Floats) -> float:
            return math.exp(settle(_log(radii), next(seeds.tails(radii, _TAILS))))

        def shell(radii: Floats, line: Line) -> Group | None:
            cut = math.log(cut_of(radii))
            return self._measured(_log(radii), lambda points: _log(line(points)), cut, 0)

        found = [shell(radii, line) for radii, line, _ in self._radii(cut_of)]
        return [self._with_kind(group) for group in found if group]

    def _with_kind(self, group: Group) -> Group:
        sides = (self.points.coordinates[side] for side in (group.members, ~group.members))
        own, other = (np.median(squared_lengths(rows - rows.mean(axis=0))) for rows in sides)
        return group._replace(kind="spray") if own > _SPRAY**2 * other else group

    def _aside(self, known: Iterable[Mask]) -> Iterator[Group]:
        white, metric = self._white, self.cloud.metric
        starts = [*known, *(shell.members for shell in self._shells)]
        lines = list(self._lines)
        if self.space.axes is None:
            # The rows farthest from the core. Opposite groups among them share a line.
            starts.append(outer := next(seeds.tails(self._core.squares, _TAILS)))
            lines.append(white @ np.linalg.svd(white[outer], full_matrices=False)[2][0])
        for line in lines:
            starts += seeds.tails(line, _TAILS)
        leverage = leverages(white)
        for start in starts:
            # Only where growth ends: on the way, the far end of any tail looks apart.
            for move in list(grow(white, leverage, start))[-1:]:
                weights = metric.whitening @ move.direction
                line, blur = _along(weights, metric.centre), float(weights**2 @ self.space.blur)
                if group := self._measured(move.line, line, move.cut, blur):
                    yield group

    def _crowd(self) -> Iterator[Group]:
        """Near-copies of one row. They shrink the covariance, and can look the most typical."""
        white, metric = self._white, self.cloud.metric
        lengths, least = squared_lengths(white), max(round(_CROWD_SHARE * len(white)), _CROWD_ROWS)
        if 2 * least >= len(white):
            return
        gaps = lengths[:_PROBES, None] - 2 * white[:_PROBES] @ white.T + lengths
        members = nearest(gaps[np.partition(gaps, least)[:, least].argmin()], least)
        blur = float((self.space.blur @ metric.whitening**2).sum()) + 1e-12 * lengths.mean()
        for _ in range(_CROWD_MOVES):
            centre = white[members].mean(axis=0)
            gaps = np.maximum(lengths - 2 * white @ centre + centre @ centre, 0)
            variance = np.median(gaps[members]) + blur
            members = gaps <= (reach := _CROWD_REACH * variance)
        size = np.count_nonzero(members)
        tight = least <= size < len(white) / 2 and variance < _CROWD_VARIANCE * np.median(lengths)
        if not tight or np.count_nonzero(gaps <= 2 * reach) > (1 + _CROWD_HALO) * size:
            return
        places = -np.sqrt(gaps)
        yield Group(
            _separation(places, members, blur / white.shape[1]),
            0,
            places,
            lambda points: -np.sqrt(squared_lengths(metric.white(points.coordinates) - centre)),
            -np.sqrt(reach),
            "crowd",
        )

    def _measured(self, places: Floats, line: Line, cut: float, blur: float) -> Group | None:
        """The group beyond a cut, unless Gaussian rows would show its like by chance."""
        if not is_minority(members := places > cut):
            return None
        # Where all rows repeat, a repeat is no new evidence, and it vouches for itself.
        repeats = np.median(np.unique(places.astype(np.float32), return_counts=True)[1])
        chance = (_CHANCE[0] + _CHANCE[1] * len(self.space.blur)) * repeats**2
        if _gain(places, members, blur) < chance:
            return None
        valley = _valley(places, cut, float(np.median(places[members])))
        return Group(_separation(places, members, blur), valley, places, line, cut)


def gap(radii: Floats, ratio: float, least: float) -> float:
    """A cut in the innermost gap of that ratio in the outer half, or infinity.

    It must lie beyond `least`, and be too wide for a Pareto tail: there the spacings of
    the logarithms, each times its rank, are independent and alike (Rényi 1953).
    """
    half = len(radii) // 2
    outer = np.sort(radii)[::-1][: half + 1]
    spacings = -np.diff(_log(outer))
    for rank in np.flatnonzero(spacings >= np.log(ratio))[::-1] + 1:
        beneath = spacings[rank : rank + _SPACINGS]
        usual = beneath @ np.arange(rank + 1, rank + 1 + len(beneath))
        if usual > 0 and outer[rank - 1] > least:
            chance = (1 + rank * spacings[rank - 1] / usual) ** -len(beneath)
            if chance < _GAP_CHANCE / (rank * (rank + 1)):
                return max(min(np.sqrt(outer[rank] * outer[rank - 1]), GAP * outer[rank]), least)
    return np.inf


def _log(radii: Floats) -> Floats:
    return np.log(np.maximum(radii, 1e-150))


def _along(weights: Floats, centre: Floats) -> Line:
    return lambda points: points.coordinates @ weights - centre @ weights


def _separation(places: Floats, members: Mask, blur: float) -> float:
    (inside, own), (outside, other) = (middle_and_variance(places[m]) for m in (members, ~members))
    return separation(inside - outside, own + other + 2 * blur, int(members.sum()))


def _gain(places: Floats, members: Mask, blur: float) -> float:
    """The log-likelihood of a Gaussian for each side, over that of one for all."""
    standard = (places - places.mean()) / places.std()
    least, sides = _LEAST_VARIANCE + blur / places.var(), []
    # A second group may lie opposite.
    opposite = standard < 2 * np.median(standard[~members]) - standard[members].min()
    opposite &= is_minority(opposite)
    for side in (standard[m] for m in (members, opposite, ~(members | opposite)) if m.any()):
        variance = side.var() + least
        height = np.log(len(side) / len(places) / np.sqrt(variance))
        sides.append(height - (standard - side.mean()) ** 2 / (2 * variance))
    return float(np.logaddexp.reduce(sides).sum() + len(places) / 2)


def _valley(places: Floats, cut: float, peak: float) -> float:
    reach = _WINDOW * (peak - cut)
    at_cut, at_peak = (int((abs(places - at) <= reach).sum()) for at in (cut, peak))
    return at_cut / max(at_peak, 1)
