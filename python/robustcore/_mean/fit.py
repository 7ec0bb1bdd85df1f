"""What `fit_mean` returns."""

import math
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, number
from robustcore._input.table import Axis
from robustcore._mean.fitted import Fitted
from robustcore._mean.noise import ErrorBars
from robustcore._mean.printed import printed
from robustcore._scores.scoring import Scoring, score_new_rows
from robustcore._stored import Frozen

_ROWS_SHOWN = 5
_COLUMNS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Step(Frozen):
    """Rows that lost weight together, or that were suspected together.

    Attributes
    ----------
    reason : str
        ``"non-finite"``, ``"far"``, ``"separated"``, ``"tight"``, ``"overlapping"`` or
        ``"spectral"``. Later releases may add reasons.
    rows : ndarray of int
        The rows that lost at least half of their remaining weight, in ascending order.
    weight : float
        The total weight lost, in rows of average `sample_weight`. It includes small losses of
        rows that are not listed.
    distance : float
        From the mean of what was lost to the estimate, in the data's units; NaN if undefined.
    confidence : float
        How sure the estimator is that the rows are foreign, from 0 to 1; NaN for a spectral round.
    columns : ndarray of int
        The positions of the columns that carry the step, the largest first. May be empty.

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> fit_mean([1.0, 2.0, 3.0, 1002.0], eps=0.25, sigma=1, method="filter").steps
    (Step(reason='far', rows=[3], weight=1, distance=1000, confidence=1.00),)
    """

    reason: str
    rows: NDArray[np.intp]
    weight: float
    distance: float
    confidence: float = math.nan
    columns: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))

    def __repr__(self) -> str:
        parts = [
            f"reason={self.reason!r}",
            f"rows={_abridged(self.rows, _ROWS_SHOWN)}",
            f"weight={round(self.weight, 2):.10g}",
            f"distance={self.distance:.4g}",
        ]
        if not math.isnan(self.confidence):
            parts.append(f"confidence={self.confidence:.2f}")
        if len(self.columns):
            parts.append(f"columns={_abridged(self.columns, _COLUMNS_SHOWN)}")
        return f"Step({', '.join(parts)})"


@dataclass(frozen=True, eq=False, repr=False)
class MeanFit(Frozen):
    """A robust mean, with what was removed to get it and a certificate of its error.

    Attributes
    ----------
    mean : ndarray, scalar or pandas.Series
        What `robust_mean` returns: the mean of the rows under `weights` times `sample_weight`.
    weights : ndarray of shape (n,)
        The share of its own weight that each row keeps, from 0 (removed) to 1 (kept whole).
    scores : ndarray of shape (n,)
        About 0 for a typical row, and over 5 for a clear outlier. Removed rows rank above kept
        ones, and a non-finite row scores infinity. They are worked out when first read.
    top_eigenvalue : float
        An upper bound on the largest eigenvalue of the weighted covariance (divided by the total
        weight), at most about 3% above it, or 30% on a large table of over 512 columns.
    converged : bool
        False if the estimator stopped before its own test was met, as when `sigma` is too small.
        `error_bound` holds either way.
    steps : tuple of Step
        What was removed and why, in order.
    doubts : tuple of Step
        Groups that stood out but were kept. Their `weight` is what they would have lost.
    sample_weight : ndarray of shape (n,) or None
        The weights that were given, scaled to a mean of 1; None if all were equal.
    column_names : tuple or None
        A frame's labels, which `Step.columns` indexes.
    cells : ndarray of bool or None
        With ``cells=True``, the cells that were left out as missing or wild, in the shape of `X`.
    cell_counts : ndarray of shape (d,) or None
        How many of those each column has.
    groups : ndarray of shape (n,) or None
        With `by`, the row of `mean` to which each row belongs, or -1. `top_eigenvalue` and
        `error_bound` are then the largest of any group's.
    group_labels : tuple or None
        With `by`, the label of each row of `mean`.

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> fit = fit_mean([1.0, 2.0, 3.0, 1002.0], eps=0.25, sigma=1, method="filter")
    >>> float(fit.mean), fit.removed_fraction, fit.outliers.tolist()
    (2.0, 0.25, [False, False, False, True])
    """

    mean: Any
    weights: Floats
    scores: Floats
    top_eigenvalue: float
    converged: bool
    steps: tuple[Step, ...]
    doubts: tuple[Step, ...]
    sample_weight: Floats | None = None
    column_names: tuple | None = None
    cells: NDArray[np.bool_] | None = None
    cell_counts: NDArray[np.intp] | None = None
    groups: NDArray[np.intp] | None = None
    scoring: Scoring | None = None
    error_bars: ErrorBars | None = None
    group_labels: tuple | None = None
    # What `fit_mean` was given, and a few of its rows. No fields, so pickles and copies go without.
    _input: ClassVar[tuple[Any, Axis] | None] = None
    _witness: ClassVar[np.ndarray | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if vars(self).get("scores") is None:
            vars(self).pop("scores", None)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Floats:
            if name == "scores":
                return self.scoring.scores
            raise AttributeError(f"'MeanFit' object has no attribute {name!r}")

    @property
    def outliers(self) -> NDArray[np.bool_]:
        """A mask of the rows that lost more than half of their weight."""
        return self.weights < 0.5

    @property
    def removed_fraction(self) -> float:
        """The share of all weight that was removed."""
        return float(np.average(1 - self.weights, weights=self.sample_weight))

    @property
    def standard_error(self) -> Any:
        """The sampling noise of `mean`, in its shape and labels. NaN where it rests on one row."""
        return self._error_bars().standard_error()

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for each column's mean in the clean population.

        It is Student's interval on the kept rows, stretched toward a column's long tail. It
        describes sampling noise; `error_bound` says what bad rows that were kept could do.

        Parameters
        ----------
        confidence : float in (0, 1)

        Returns
        -------
        low, high
            Each shaped and labelled as `mean` is. NaN for a group or column with one row.

        Examples
        --------
        >>> from robustcore import fit_mean
        >>> fit = fit_mean([*range(1, 20), 99999])
        >>> [round(float(x), 2) for x in (fit.mean, fit.standard_error, *fit.interval())]
        [10.0, 1.29, 7.29, 12.71]
        """
        return self._error_bars().interval(confidence)

    def _error_bars(self) -> ErrorBars:
        if self.error_bars is None:
            raise ValueError(
                "this fit holds no standard errors, as it was stored by an earlier release; "
                "call fit_mean again"
            )
        return self.error_bars

    def score(self, X: ArrayLike) -> Floats:
        """How suspect each new row is, on the scale of `scores`.

        Parameters
        ----------
        X : array_like
            Rows, laid out as the fitted table was; frames are matched by column name.
            After a fit with ``cells=True``, a missing cell counts as an ordinary one.

        Returns
        -------
        ndarray with one score for each row

        Examples
        --------
        >>> from robustcore import fit_mean
        >>> fit = fit_mean(np.random.default_rng(0).normal(size=(500, 3)))
        >>> usual, far = fit.score([[0, 1, 0], [9, 9, 9]])
        >>> bool(usual < fit.scores.max() < far)
        True
        """
        if self.groups is not None:
            raise ValueError("score does not work with by; fit the group that the rows belong to")
        return score_new_rows(self.scoring, X)

    def error_bound(self, eps: float, sigma: float | None = None) -> float:
        """How far `mean` can be from the clean rows' mean, whatever the other rows hold.

        Parameters
        ----------
        eps : float in [0, 0.5)
            An upper bound on the corrupted share of the rows, or of `sample_weight`.
        sigma : float, optional
            An upper bound on the standard deviation, in any direction, of the clean rows that
            are in the table. It is about ``1 + sqrt(d / n)`` times that of round noise.

        Returns
        -------
        float
            With `sigma`, a bound on the Euclidean distance to the plain mean of the clean rows.
            Without, to their mean under `weights`. Infinite if all that was kept could be
            corrupted. The rounding of `mean` to its dtype comes on top. With `sample_weight`,
            every mean and standard deviation here is a weighted one. With ``cells=True``, the
            table is the one in which the cells that were left out hold `mean`.

        Examples
        --------
        >>> from robustcore import fit_mean
        >>> fit = fit_mean([1.0, 2.0, 3.0, 1002.0], eps=0.25, sigma=1, method="filter")
        >>> round(fit.error_bound(0.25), 2), round(fit.error_bound(0.25, sigma=1), 2)
        (0.58, 1.28)
        """
        eps = number(eps, "eps", 0, 0.5, "[)")
        sigma = None if sigma is None else number(sigma, "sigma", 0)
        removed = self.removed_fraction if self.groups is None else self._most_removed(self.groups)
        shared = 1 - removed - eps
        if shared <= 0:
            return math.inf
        unshared = eps if sigma is None else max(eps, removed)
        spread = math.sqrt(self.top_eigenvalue) + (sigma or 0)
        return math.sqrt(unshared / shared) * spread if unshared else 0.0

    def _most_removed(self, groups: NDArray[np.intp]) -> float:
        """The largest share of weight that a group with a mean lost."""
        given = np.ones(len(groups)) if self.sample_weight is None else self.sample_weight
        whole, kept = (np.bincount(groups + 1, w)[1:] for w in (given, given * self.weights))
        return float(np.max(1 - kept[kept > 0] / whole[kept > 0], initial=0))

    def table(self, X: ArrayLike | None = None, axis: Axis = 0) -> dict[str, np.ndarray]:
        """Each column's robust mean beside its plain one, ready for any library's data frame.

        Parameters
        ----------
        X, axis
            As for `plot`.

        Returns
        -------
        dict of ndarray
            ``column``, ``mean`` and ``plain_mean``, which is that of all finite cells under
            `sample_weight`. With `by` there is an entry for each group and column, and
            ``group``, its ``rows`` and the rows ``removed`` come first.

        Examples
        --------
        >>> from robustcore import fit_mean
        >>> fit = fit_mean([1.0, 2.0, 3.0, 1002.0], eps=0.25, sigma=1, method="filter")
        >>> fit.table()
        {'column': array([0]), 'mean': array([2.]), 'plain_mean': array([252.])}
        """
        return Fitted(self, X, axis).columns()

    def plot(self, X: ArrayLike | None = None, axis: Axis = 0, *, ax: Any = None) -> Any:
        """Draw what was removed, why, and from where in the table, as `plot.mean_fit` does.

        Needs the ``plot`` extra. For this a fit refers to its table, and so keeps it in memory;
        a pickle or a ``copy.copy`` of the fit does not.

        Parameters
        ----------
        X : array_like, optional
            The table that was fitted. Needed only if the fit was pickled or copied.
        axis : int, tuple of int or None
            As passed to `fit_mean`; used only with `X`.
        ax : Axes or a pair of Axes, optional
            For the first two panels alone. A single one is split in two.

        Returns
        -------
        ndarray of two Axes
            The first two panels. Their ``figure.axes`` has all.

        Examples
        --------
        >>> from robustcore import fit_mean
        >>> fit = fit_mean([1.0, 2.0, 3.0, 1002.0], eps=0.25, sigma=1, method="filter")
        >>> [ax.get_title() for ax in fit.plot()]
        ['The values', 'Where in the table']
        """
        # Found by its public name, since `plot` is built on this layer.
        return import_module("robustcore.plot").mean_fit(self, X, axis, ax=ax)

    def __repr__(self) -> str:
        return printed(self).text()

    def _repr_html_(self) -> str:
        return printed(self).markup()


def _abridged(positions: NDArray[np.intp], most: int) -> str:
    shown = list(map(str, positions[:most]))
    if len(positions) > most:
        shown.append(f"... {len(positions)} in all")
    return f"[{', '.join(shown)}]"
