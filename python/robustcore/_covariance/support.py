"""Which rows the covariance is taken from."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from robustcore._common.checks import Floats
from robustcore._common.scale import MAD_TO_SD, robust_scale
from robustcore._covariance.groups import Mask, hidden_group
from robustcore._covariance.model import LEAST_VARIANCE, ROWS_PER_COLUMN
from robustcore._mean import fit_mean
from robustcore.linalg import covariance, top_eigenpairs

# Wider tables are filtered in this many leading axes at most, and one for so many rows.
_MOST_COLUMNS, _MOST_AXES, _ROWS_PER_AXIS = 500, 32, 10
# The share of Gaussian rows beyond the cut: the usual one of reweighted MCD if that many more
# rows lie there than chance allows, in standard errors, and otherwise a far smaller one.
_TAIL, _SIGNIFICANT, _FAR_TAIL = 0.025, 3.0, 1e-4
# The ridge keeps the first steps from settling on rows that share one value of a discrete column.
_CONCENTRATIONS, _START_RIDGE = 3, 0.01
# Reweighting stops after this many rounds, or once only this share of the rows changes sides.
_REWEIGHTINGS, _SETTLED = 8, 0.002
# More hidden groups than this, or a larger share of the rows in them, are the table's own.
_MOST_GROUPS, _MOST_GROUPED = 4, 1 / 3
# A group is the table's own if the reference holds this much of the share that it should.
_VOUCHED = 1 / 3
# A cell of a mostly constant column is wild at this many times the column's usual step.
_WILD_STEP = 20.0
# A distance from the leading axes is unusual beyond this many deviations, and this share of itself.
_OFF_AXES, _LEAST_EXCESS = 3.5, 0.05
# Cells are clipped here, so that their squares stay finite.
_FARTHEST = 1e100


class Support(NamedTuple):
    """`factor` undoes the narrowing of a Gaussian by the cut."""

    kept: Mask
    factor: float


def find_support(
    rows: Floats, reference: Floats | None, share: float | None, seed: int, threads: int
) -> Support:
    """The rows to keep, which are at least `share` of the finite ones."""
    trusted = ~fit_mean(rows, reference=reference, seed=seed, n_threads=threads).outliers
    support = np.asarray(np.isfinite(rows).all(axis=1))
    if (n := int(support.sum())) < 2:
        raise ValueError("a covariance needs 2 finite rows, but X has only 1 sample")
    # The reference takes part in the search, and is then dropped.
    searched = np.r_[rows[support], rows[:0] if reference is None else reference]
    vouched = np.arange(len(searched)) >= n
    fewest = max(math.ceil((share or 0.5) * n), 2) + len(searched) - n
    trusted = np.r_[trusted[support], vouched[n:]]
    kept, factor = _search(searched.astype(np.float64), trusted, vouched, fewest, seed, threads)
    support[support.copy()] = kept[:n]
    return Support(support, factor)


def _search(
    X: Floats, trusted: Mask, vouched: Mask, fewest: int, seed: int, threads: int
) -> Support:
    """At least `fewest` of the finite rows `X`.

    The search starts from the rows that the mean `trusted`. The user has `vouched` for some.
    """
    rows = robust_scale(X[trusted]).standardised(X, _FARTHEST)
    ties = (rows[trusted] == 0).mean(axis=0)
    # Half of the rows agree exactly in these columns, so a distance would reject all the others.
    tied = ties >= 0.5
    limits = np.where(ties[tied] < 1, _WILD_STEP, 0)
    allowed: Mask = np.asarray((np.abs(rows[:, tied]) <= limits).all(axis=1))
    if vouched.any():
        # With a reference the mean can tell a foreign group from a native one, and distance cannot.
        allowed &= trusted
    if allowed.sum() < fewest:
        allowed = trusted if trusted.sum() >= fewest else np.ones(len(X), dtype=bool)
    rows = rows[:, ~tied]
    n, d = rows.shape
    if d == 0 or fewest >= n or n < 2 * ROWS_PER_COLUMN:
        return Support(allowed, 1.0)
    search = _Search(trusted, vouched, fewest, np.random.default_rng(seed), threads)
    if n >= ROWS_PER_COLUMN * d and d <= _MOST_COLUMNS:
        return search.filter(rows, allowed)
    return search.filter_in_subspace(rows, allowed)


@dataclass(frozen=True)
class _Search:
    """Each method chooses among the `allowed` rows."""

    trusted: Mask
    vouched: Mask
    fewest: int
    rng: "np.random.Generator"
    threads: int

    def filter(self, rows: Floats, allowed: Mask) -> Support:
        """Cut by distance, remove a group that the distance misses, and repeat."""
        support = first = self._reweight(rows, allowed, np.zeros(len(rows), dtype=bool))
        left, native = allowed.copy(), np.zeros(len(rows), dtype=bool)
        for _ in range(_MOST_GROUPS + 1):
            own = np.flatnonzero(support.kept)
            white, rank = _whiten(rows[own], np.ones(len(own), dtype=bool), self.threads)
            if rank == 0 or len(group := own[hidden_group(white[:, -rank:], self.rng)]) == 0:
                return Support(support.kept | native, support.factor)
            left[group] = False
            native[group] = self.vouched[group].mean() > _VOUCHED * self.vouched.mean()
            if left.sum() < max(self.fewest, (1 - _MOST_GROUPED) * allowed.sum()):
                break
            support = self._reweight(rows, left, support.kept)
        # The table is made of groups, so only those that the mean removed count as foreign.
        left = allowed & self.trusted
        if left.sum() < self.fewest or left[first.kept].all():
            return first
        return self._reweight(rows, left, first.kept)

    def filter_in_subspace(self, rows: Floats, allowed: Mask) -> Support:
        """`filter` along the leading axes, and a cut on the distance from them, as in ROBPCA."""
        count = min(max(len(rows) // _ROWS_PER_AXIS, 1), _MOST_AXES, rows.shape[1])
        # The axes are fitted to groups too, since a group that they miss cannot be removed.
        fitted = self._usual(_squares(rows), allowed)
        rows = rows - rows[fitted].mean(axis=0)
        axes = top_eigenpairs(
            rows, count, fitted, tolerance=1e-2, max_passes=20, n_threads=self.threads
        ).vectors
        along = rows @ axes.T
        near = self._usual(_squares(rows - along @ axes), allowed)
        # A cut in a few of many dimensions hardly narrows the others.
        return Support(self.filter(along, near if near.sum() >= self.fewest else allowed).kept, 1.0)

    def _concentrate(self, rows: Floats, allowed: Mask) -> Mask:
        """A tight half of the rows, by the steps of Rousseeuw and Van Driessen (1999)."""
        half = max(self.fewest, min((allowed.sum() + rows.shape[1] + 1) // 2, allowed.sum()))
        kept = _nearest(_squares(rows), allowed & self.trusted, half)
        for _ in range(_CONCENTRATIONS):
            white = _whiten(rows, kept, self.threads, _START_RIDGE)[0]
            kept = _nearest(_squares(white), allowed, half)
        return kept

    def _reweight(self, rows: Floats, allowed: Mask, kept: Mask) -> Support:
        """Keep the rows whose distance a Gaussian could explain, until they hardly change.

        It goes on from the `kept` rows, or starts afresh if too few of them are allowed.
        """
        if (kept := kept & allowed).sum() < self.fewest:
            kept = self._concentrate(rows, allowed)
        factor, expected = 1.0, _TAIL * allowed.sum()
        for _ in range(_REWEIGHTINGS):
            white, d = _whiten(rows, kept, self.threads)
            squares, m = _squares(white), int(kept.sum())
            if d == 0 or m <= d + 2:
                break
            # As if each row had been left out. Then all follow Fisher's F, but for a factor.
            squares[kept] *= m / np.maximum(m - 1 - squares[kept], 1e-9)
            law = d, m - d
            scale = np.median(squares[allowed]) / special.fdtri(*law, 0.5)
            cut = scale * special.fdtri(*law, 1 - _TAIL)
            if (squares[allowed] > cut).sum() < expected + _SIGNIFICANT * np.sqrt(expected):
                cut = scale * special.fdtri(*law, 1 - max(_FAR_TAIL, _TAIL / allowed.sum()))
            inside = allowed & (squares <= max(cut, self._reach(squares, allowed)))
            if inside.sum() < self.fewest:
                inside = _nearest(squares, allowed, self.fewest)
            factor = _consistency(squares[inside].max() * (m - d) / (m * d), *law)
            changed, kept = np.count_nonzero(inside != kept), inside
            if changed <= _SETTLED * len(rows):
                break
        return Support(kept, factor)

    def _usual(self, squares: Floats, allowed: Mask) -> Mask:
        """The rows with a plausible sum of squares. Its cube root is about Gaussian."""
        roots = np.cbrt(squares)
        middle = np.median(roots[allowed])
        deviation = MAD_TO_SD * np.median(np.abs(roots[allowed] - middle))
        excess = max(_OFF_AXES * deviation, _LEAST_EXCESS * middle, np.cbrt(LEAST_VARIANCE))
        return allowed & (roots <= max(middle + excess, self._reach(roots, allowed)))

    def _reach(self, distances: Floats, allowed: Mask) -> float:
        """How far out the reference lies, but for its last rows. No cut may fall short of it."""
        own = distances[self.vouched & allowed]
        return float(np.quantile(own, 1 - _TAIL, method="lower")) if len(own) else 0.0


def _consistency(cut: float, d: int, freedom: int) -> float:
    """A Gaussian's variance over that of its part within `cut`, in the units of that part."""
    factor = 1.0
    for _ in range(5):
        share = max(special.fdtr(d, freedom, cut / factor), 0.5)
        factor = share / special.chdtr(d + 2, special.chdtri(d, 1 - share))
    return float(factor)


def _whiten(rows: Floats, kept: Mask, threads: int, ridge: float = 0.0) -> tuple[Floats, int]:
    """Coordinates in which the kept rows have unit covariance, and the rank of those rows."""
    own = rows[kept]
    variances, axes = np.linalg.eigh(covariance(own, n_threads=threads))
    least = LEAST_VARIANCE * max(variances.mean(), 1)
    whitening = axes / np.sqrt(np.maximum(variances, least) + ridge)
    return (rows - own.mean(axis=0)) @ whitening, int(np.count_nonzero(variances > least))


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _nearest(squares: Floats, preferred: Mask, count: int) -> Mask:
    chosen = np.zeros(len(squares), dtype=bool)
    chosen[np.lexsort((squares, ~preferred))[:count]] = True
    return chosen
