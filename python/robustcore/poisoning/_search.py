"""The search behind `find_poison`: gather evidence class by class, and judge it across classes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import clarkson_woodruff_transform

from robustcore._common.checks import Floats
from robustcore._common.scale import robust_scale
from robustcore._groups import seeds
from robustcore._groups.grow import APART, APART_IF_SUSPECT, BEYOND_NATURAL, FEWEST_ROWS
from robustcore._groups.metric import Metric
from robustcore._mean import fit_mean
from robustcore._scores.rule import FENCE
from robustcore.poisoning import _neighbours
from robustcore.poisoning._groups import Group, distinct_groups

REASONS = ("non-finite", "far", "group", "mislabelled")
# A smaller class has too few rows to say what is usual in it.
_SMALLEST_CLASS = 5
# Wider rows are hashed into this many columns, which bounds the cost of whitening.
_WIDEST = 2048
# A class counts in the shared metric as if it were at most this many times as wide as is usual.
_WIDEST_CLASS = 3
# Cells are clipped this many typical rows from the centre, so that their squares stay finite.
_FARTHEST = 1e100
# Added to every variance, as a share of the mean variance. Without it, any two rows that use
# the same rare feature would be a group.
_RIDGE = 0.1
# Tails of these shares are grown into groups.
_TAILS = (0.02, 0.06)
# Told `eps`, this many times that share of a class may be flagged, as in `fit_mean`.
_BUDGET = 1.5


class _Candidate(NamedTuple):
    """A group, with its rows' numbers and the evidence against it other than separation."""

    rows: NDArray[np.intp]
    separation: float
    # How much more often its neighbours carry other labels than is usual in its class, 0 to 1.
    disowned: float
    removed_by_core: bool

    def strength(self, natural: float) -> float:
        """The separation over what it takes to be flagged, given that of natural groups."""
        bar = max(BEYOND_NATURAL * natural, APART_IF_SUSPECT if self.removed_by_core else APART)
        return self.separation / (bar + self.disowned * (APART_IF_SUSPECT - bar))


@dataclass
class Search:
    """The evidence against each row, as it builds up."""

    rows: Floats
    member: NDArray[np.intp]
    eps: float | None
    seed: int
    n_threads: int
    core_groups: dict[int, list[NDArray[np.intp]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        n = len(self.rows)
        self.reasons = np.where(np.isfinite(self.rows).all(axis=1), "", "non-finite").astype("U11")
        self.removed_by_core, self.outvoted, self.collided = np.zeros((3, n), dtype=bool)
        self.outlyingness, self.dissent, self.strength = np.zeros((3, n))
        self.separations = np.full(self.member.max() + 1, np.nan)
        self.natural: float | None = None

    def trusted(self) -> dict[int, NDArray[np.intp]]:
        """The rows not yet flagged, in each class that has enough of them."""
        classes = range(len(self.separations))
        clear = self.reasons == ""
        found = {k: np.flatnonzero(clear & (self.member == k)) for k in classes}
        return {k: own for k, own in found.items() if len(own) >= _SMALLEST_CLASS}

    def fit_each_class(self) -> None:
        """Flag the rows that the core finds far, and note its scores and groups."""
        for k, own in self.trusted().items():
            fit = fit_mean(self.rows[own], eps=self.eps, seed=self.seed, n_threads=self.n_threads)
            self.outlyingness[own] = 0.5 + np.arctan(fit.scores / FENCE) / np.pi
            self.removed_by_core[own] = fit.outliers
            self.core_groups[k] = [own[rows] for rows in seeds.seen_by_mean(fit)]
            for step in fit.steps:
                if step.reason == "far" or len(step.rows) < FEWEST_ROWS:
                    self.reasons[own[step.rows]] = "far"

    def flag_groups(self) -> bool:
        """Look at the rows that are still trusted, and say whether any group was flagged."""
        candidates = self._candidates()
        if self.natural is None:
            # Every class may hold two foreign groups before they pass for natural.
            ranked = sorted((c.separation for c in candidates if c.disowned < 0.5), reverse=True)
            self.natural = next(iter(ranked[2 * len(self.core_groups) :]), 0.0)
        flagged, sizes = False, np.bincount(self.member)
        for candidate in candidates:
            rows, k = candidate.rows, self.member[candidate.rows[0]]
            strength = candidate.strength(self.natural)
            self.strength[rows] = np.maximum(self.strength[rows], strength)
            self.separations[k] = np.fmax(self.separations[k], candidate.separation)
            lost = np.union1d(rows, np.flatnonzero((self.member == k) & (self.reasons != "")))
            # With no other class to show what is natural, the core has the last word.
            heard = candidate.removed_by_core or len(self.core_groups) > 1
            if strength >= 1 and heard and 2 * len(lost) < sizes[k]:
                self.reasons[rows], flagged = "group", True
        return flagged

    def conclude(self) -> tuple[NDArray[np.str_], Floats]:
        """Each row's reason and score, within the budget that `eps` sets."""
        reasons = np.where(self.collided & (self.reasons == ""), "group", self.reasons)
        reasons = np.where(self.outvoted & (reasons == ""), "mislabelled", reasons)
        grouped = np.where(reasons == "far", 1, self.strength / (1 + self.strength))
        scores = (self.outlyingness + self.dissent + 2 * grouped) / 4
        if self.eps is not None:
            for k, size in enumerate(np.bincount(self.member)):
                own = np.flatnonzero((self.member == k) & np.isin(reasons, REASONS[1:]))
                ranked = own[np.argsort(-scores[own], kind="stable")]
                reasons[ranked[int(np.ceil(_BUDGET * self.eps * size)) :]] = ""
        return reasons, np.where(reasons == "non-finite", np.inf, scores + (reasons != ""))

    def _candidates(self) -> list[_Candidate]:
        trusted = self.trusted()
        if not trusted:
            return []
        numbers = np.concatenate(list(trusted.values()))
        place = np.repeat(np.arange(len(trusted)), [len(own) for own in trusted.values()])
        rng = np.random.default_rng(self.seed)
        rows = _normalised(self.rows[numbers], rng)
        votes, copied = _neighbours.neighbour_classes(rows, place, rng)
        means, shrinkage = _to_residuals(rows, place)
        _, whitening, squares = Metric.learn(rows, _RIDGE, self.n_threads)
        means = means @ whitening

        candidates = []
        for j, (k, own) in enumerate(trusted.items()):
            white, dissent = rows[place == j] @ whitening, (votes[place == j] != j).mean(axis=1)
            self.dissent[own] = dissent
            self.outvoted[own] = _neighbours.outvoted(
                votes[place == j], j, white * shrinkage[j], means - means[j]
            )
            self.collided[own] = copied[place == j] & _neighbours.among_others(votes[place == j], j)
            starts = [np.isin(own, group) for group in self.core_groups[k]]
            starts += [dissent > 0.5, dissent > 0.85]
            # A fit sees one class, so it misses what stands out only in the shared metric.
            lines = self.outlyingness[own], *seeds.widest_lines(white, self.seed, self.n_threads)
            starts += [tail for line in lines for tail in seeds.tails(line, _TAILS)]
            groups = distinct_groups(white, starts, squares, len(rows) - len(own))
            candidates += [self._weigh(own, group) for group in groups]
        return candidates

    def _weigh(self, own: NDArray[np.intp], group: Group) -> _Candidate:
        rows, usual = own[group.members], self.dissent[own[~group.members]].mean()
        disowned = max(self.dissent[rows].mean() - usual, 0.0)
        return _Candidate(rows, group.separation, disowned, self.removed_by_core[rows].mean() > 0.5)


def _normalised(rows: np.ndarray, rng: np.random.Generator) -> Floats:
    """`rows` in float64, centred and scaled as suits most of them, and not too wide."""
    rows = robust_scale(rows, by_column=False).standardised(rows, _FARTHEST)
    if rows.shape[1] > _WIDEST:
        rows = clarkson_woodruff_transform(rows.T, _WIDEST, rng).T
    return rows


def _to_residuals(rows: Floats, place: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Centre each class in place, and shrink any that is wild. Return the means and the divisors.

    Otherwise a few huge rows under a label of their own would set the metric for every class.
    """
    means, spreads = np.empty((place.max() + 1, rows.shape[1])), np.empty(place.max() + 1)
    for j in range(len(means)):
        own = rows[place == j]
        # Identical rows must leave exact zeros, however far out they lie.
        means[j] = own[0] + (own - own[0]).mean(axis=0)
        rows[place == j] = own = own - means[j]
        spreads[j] = np.sqrt((own**2).mean())
    varied = spreads[place][spreads[place] > 0]
    usual = np.median(varied) if len(varied) else 1.0
    shrinkage = np.maximum(spreads / (_WIDEST_CLASS * usual), 1)
    rows /= shrinkage[place, None]
    return means, shrinkage
