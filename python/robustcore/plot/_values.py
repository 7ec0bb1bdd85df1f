"""One column in its own units: its histogram, and its values in each group."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats
from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore._mean.account import digits_for, number
from robustcore._mean.fitted import group_name, sizes_of
from robustcore.plot._fitted import MOST_POINTS, FittedRows, sample
from robustcore.plot._kinds import Kind, among, kinds_of
from robustcore.plot._style import GREY, axes, dots, legend_below, literal, shortened
from robustcore.plot._window import Window

_MOST_GROUPS = 15
_EXTREMES = 50
# On a linear scale, a kind this many times lower than the highest bar is missed, and a bar unseen.
_FAINTEST_KIND, _FAINTEST_BAR = 40, 200
# In a margin, a mean stands short of the values that drew it there.
_MEAN_DEPTH = 0.65
_WILD = "#7B3294"


def histogram(
    fit: MeanFit,
    X: ArrayLike | None = None,
    axis: Axis = 0,
    *,
    column: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's values in their own units, with the cut, the robust mean and the plain one.

    Parameters
    ----------
    fit, X, axis
        As for `mean_fit`.
    column : label or int, optional
        By default the one whose mean moved most.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> ax = histogram(fit_mean([*range(150, 191), -9999]))
    >>> [line.get_label() for line in ax.lines]
    ['mean 170', 'plain mean -72.12, off the scale', 'cut']
    """
    return draw_histogram(FittedRows(fit, X, axis), axes(ax), column)


def groups(
    fit: MeanFit,
    X: ArrayLike | None = None,
    axis: Axis = 0,
    *,
    column: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's values in each group, with the group's robust mean and its plain one.

    Of more than 15 groups, those are shown whose means moved most.

    Parameters
    ----------
    fit : MeanFit
        Made with `by`, or from a group-by.
    X, axis, column, ax
        As for `histogram`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> fit = fit_mean([*range(40), -9999], by=["north"] * 20 + ["south"] * 21)
    >>> [label.get_text() for label in groups(fit).get_yticklabels()]
    ['north (0 of 20)', 'south (1 of 21)']
    """
    return draw_groups(FittedRows(fit, X, axis), axes(ax), column)


class Column:
    """The kinds of row that have a value in one column, and an axis for those values."""

    def __init__(self, rows: FittedRows, column: Any, groups: Any = slice(None)) -> None:
        self.j, self.values = rows.column(column)
        self.name = literal(rows.names[self.j].removeprefix("the "))
        counted = np.isfinite(self.values)
        if not isinstance(groups, slice):
            counted &= np.isin(rows.fit.groups, groups)
        wild = np.zeros_like(counted) if rows.left_out is None else rows.left_out[:, self.j]
        self.kinds = among(kinds_of(rows.fit, rows.names), counted & ~wild)
        self.kinds += among([Kind("cell left out", wild, _WILD, "*")], counted)
        self.kept, self.removed = (
            np.concatenate([[], *(self.values[k.mask] for k in self.kinds if k.is_removed == gone)])
            for gone in (False, True)
        )
        self.window = Window(self.kept, self.removed, rows.plain_means[groups, self.j])

    def sample(self) -> np.ndarray:
        """With the most extreme rows, which are the ones that people look for."""
        masks = [kind.mask for kind in self.kinds]
        if not masks:
            return np.empty(0, np.intp)
        rows = np.flatnonzero(np.any(masks, axis=0))
        rows = rows[np.argsort(self.values[rows])]
        return np.union1d(sample(masks, MOST_POINTS), np.r_[rows[:_EXTREMES], rows[-_EXTREMES:]])


def draw_histogram(rows: FittedRows, ax: Axes, column: Any = None) -> Axes:
    rows.require_one_group()
    own = Column(rows, column)
    edges, heights = own.window.bars(), []
    below = np.zeros(len(edges) - 1)
    # The rarest lie lowest, where a logarithmic axis leaves them their height.
    for kind in sorted(own.kinds, key=lambda kind: np.count_nonzero(kind.mask)):
        counts = own.window.counts(own.values[kind.mask])
        style: dict = {"color": kind.colour, "alpha": 1 if kind.is_removed else 0.6, "lw": 0}
        ax.stairs(below + counts, edges, baseline=below, fill=True, label=kind.label, **style)
        below = below + counts
        heights += [counts.max()]
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if heights and below.max() > min(
        _FAINTEST_KIND * min(heights), _FAINTEST_BAR * below[below > 0].min()
    ):
        ax.set(yscale="log", ylim=(0.5, 2 * below.max()))
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.minorticks_off()

    digits = digits_for(own.kept.min(), own.kept.max()) if len(own.kept) else 4
    means = ("mean", rows.means, "black", "-"), ("plain mean", rows.plain_means, GREY, "--")
    for name, values, colour, line in means:
        if np.isfinite(value := float(values[0, own.j])):
            place = float(own.window.placed(value, _MEAN_DEPTH))
            label = f"{name} {number(value, digits)}" + ", off the scale" * (place != value)
            ax.axvline(place, c=colour, ls=line, lw=1.2, label=label)
    for k, cut in enumerate(_cuts(own, rows.table.d == 1)):
        ax.axvline(cut, c="black", ls=":", lw=1.2, label="_" * k + "cut")
    own.window.dress(ax, "x", own.name)
    chosen = column is None and rows.table.d > 1 and rows.moved.any()
    ax.set(title="The column that moved most" if chosen else "The values", ylabel="rows")
    legend_below(ax)
    return ax


def _cuts(own: Column, is_alone: bool) -> list[float]:
    """Halfway from the kept values to the next, on each side where this column alone tells."""
    if not len(own.kept):
        return []
    low, high = own.kept.min(), own.kept.max()
    parts = [own.values[kind.mask] for kind in own.kinds if kind.is_removed]
    parts = [part for part in parts if is_alone or ((part < low) | (part > high)).all()]
    beyond, cuts = np.concatenate([[], *parts]), []
    for end, values, nearest in (
        (low, own.removed < low, np.max),
        (high, own.removed > high, np.min),
    ):
        if np.isin(own.removed[values], beyond).any():
            a, b = own.window.placed([end, nearest(own.removed[values])], 0.5)
            cuts.append(float(np.sqrt(a * b) if own.window.is_log else a / 2 + b / 2))
    return cuts


def draw_groups(rows: FittedRows, ax: Axes, column: Any = None) -> Axes:
    fit = rows.fit
    if fit.groups is None:
        raise ValueError("fit has no groups; make it with by")
    j, (sizes, lost) = rows.column(column)[0], sizes_of(fit)
    order = np.lexsort((-lost, -rows.moved[:, j], sizes == 0))
    shown = np.sort(order[: min(_MOST_GROUPS, np.count_nonzero(sizes))])
    own = Column(rows, column, shown)
    points = own.sample()
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(points))
    places = np.searchsorted(shown, fit.groups[points]) + jitter
    dots(ax, np.c_[own.window.placed(own.values[points]), places], own.kinds, points)
    marks: list[tuple[str, Floats, dict]] = [
        ("mean", rows.means, {"marker": "|", "ms": 14, "mew": 2}),
        ("plain mean", rows.plain_means, {"marker": "o", "ms": 6, "mfc": "white"}),
    ]
    for name, means, style in marks:
        placed = own.window.placed(means[shown, j].astype(float), _MEAN_DEPTH)
        ax.plot(placed, np.arange(len(shown)), ls="", c="black", label=name, **style)
    labels = [
        f"{shortened(group_name(rows.group_labels, k))} ({lost[k]:,} of {sizes[k]:,})"
        for k in shown
    ]
    ax.set_yticks(range(len(shown)), list(map(literal, labels)), fontsize="small")
    own.window.dress(ax, "x", own.name)
    count = int(np.count_nonzero(sizes))
    title = f"The {len(shown)} of {count:,} groups that moved most" * (len(shown) < count)
    ax.set(
        title=title or "Each group", ylabel="group (rows removed)", ylim=(len(shown) - 0.5, -0.5)
    )
    legend_below(ax)
    return ax
