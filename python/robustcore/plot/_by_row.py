"""Where in the table the removed rows lie, since faults come in runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore._mean.fitted import ColumnNames
from robustcore.plot._fitted import FittedRows, checked
from robustcore.plot._kinds import kinds_of
from robustcore.plot._style import GREY, axes, dots, legend_below
from robustcore.plot._values import Column

# A bar is then about two pixels wide.
_MOST_BARS = 200
# In lanes. One row among millions must still show, and the lane's name needs room.
_LOWEST, _HIGHEST = 0.12, 0.68
_TITLE = "Where in the table"


def by_row(
    fit: MeanFit,
    X: ArrayLike | None = None,
    axis: Axis = 0,
    *,
    column: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The removed rows by their number, in a lane for each step.

    Past 200 rows, a bar stands for several, and is higher the more of them the step took.

    Parameters
    ----------
    fit : MeanFit
    X, axis
        As for `mean_fit`; used only with `column`.
    column : label or int, optional
        Draw this column's values against the row number, in place of the lanes.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> x = np.random.default_rng(0).normal(size=1000)
    >>> x[300:340] = -9999
    >>> len(by_row(fit_mean(x)).patches)
    1
    """
    if column is None:
        return draw_lanes(checked(fit), ColumnNames(fit), axes(ax))
    return draw_values(FittedRows(fit, X, axis), axes(ax), column)


def draw_lanes(fit: MeanFit, names: Sequence[str], ax: Axes) -> Axes:
    n, kinds = len(fit.weights), [kind for kind in kinds_of(fit, names) if kind.name != "kept"]
    kinds.sort(key=lambda kind: not kind.is_removed)
    edges = np.linspace(0, n, min(n, _MOST_BARS) + 1).round().astype(np.intp)
    for lane, kind in enumerate(kinds):
        shares = np.add.reduceat(kind.mask, edges[:-1], dtype=np.intp) / np.diff(edges)
        heights = np.where(shares > 0, _LOWEST + (_HIGHEST - _LOWEST) * shares, 0)
        style: dict = {"baseline": -lane, "fill": True, "color": kind.colour, "lw": 0}
        ax.stairs(heights - lane, edges - 0.5, label=kind.label, **style)
        ax.hlines(-lane, -0.5, n - 0.5, color="0.8", lw=0.6, zorder=0)
        ax.text(-0.5, _HIGHEST + 0.03 - lane, kind.label, size="small", va="bottom")
    if not kinds:
        ax.text(0.5, 0.5, "no row was removed", transform=ax.transAxes, ha="center", color=GREY)
    ax.spines["left"].set_visible(False)
    ax.set(yticks=[], ylim=(0.9 - max(len(kinds), 1), 1))
    return _with_row_numbers(ax, n)


def draw_values(rows: FittedRows, ax: Axes, column: Any = None) -> Axes:
    own = Column(rows, column)
    points = own.sample()
    dots(ax, np.c_[points, own.window.placed(own.values[points])], own.kinds, points)
    own.window.dress(ax, "y", own.name)
    if len(gaps := np.flatnonzero(~np.isfinite(own.values))):
        marks = gaps[np.unique(gaps * 5 * _MOST_BARS // len(own.values), return_index=True)[1]]
        foot: dict = {"transform": ax.get_xaxis_transform(), "label": f"no value ({len(gaps):,})"}
        ax.plot(marks, np.full(len(marks), 0.015), "|", c=GREY, **foot)
    legend_below(ax)
    return _with_row_numbers(ax, len(own.values))


def _with_row_numbers(ax: Axes, n: int) -> Axes:
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(title=_TITLE, xlabel="row", xlim=(-0.5 - 0.02 * n, 1.02 * n - 0.5))
    return ax
