"""Which cells a fit left out."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from robustcore._input.table import Axis, arrange
from robustcore._mean import MeanFit
from robustcore._mean.fitted import ColumnNames
from robustcore.plot._fitted import checked
from robustcore.plot._style import BLUE, RED, axes, literal, shortened

# About the pixels of a panel. Beyond, a pixel's shade is the share of its cells.
_MOST_LINES = 300
_MOST_NAMES = 30
# One cell among thousands must still show.
_FAINTEST = 0.25
_LEGEND_POINTS = 20


def cells(fit: MeanFit, axis: Axis = 0, *, ax: Axes | None = None) -> Axes:
    """A map of the table, with the cells that were left out and the rows that were removed.

    Parameters
    ----------
    fit : MeanFit
        Made with ``cells=True``.
    axis : int, tuple of int or None
        As passed to `fit_mean`. Needed only if `fit` was pickled or copied.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> X = np.random.default_rng(0).normal(size=(100, 8))
    >>> X[::10, 2], X[7, 5] = np.nan, 1e6
    >>> cells(fit_mean(X, cells=True)).get_title()
    '11 of 800 cells were left out'
    """
    found = checked(fit)
    if found.cells is None:
        raise ValueError("fit left out no single cells; make it with cells=True")
    left_out = arrange(found.cells, found._input[1] if found._input else axis).view()
    if (n := len(left_out)) != len(found.weights):
        raise ValueError(f"axis={axis} gives {n} rows, but the fit had {len(found.weights)}")
    return draw_cells(left_out, found.outliers, ColumnNames(found), axes(ax))


def draw_cells(left_out: np.ndarray, outliers: np.ndarray, names: Sequence[str], ax: Axes) -> Axes:
    n, d = left_out.shape
    picture = np.ones(3)
    for mask, colour, depth in (outliers[:, None], RED, 0.6), (left_out, BLUE, 1):
        shares = _pooled(_pooled(mask, 0), 1)
        shade = depth * np.where(shares > 0, _FAINTEST + (1 - _FAINTEST) * shares, 0)[..., None]
        picture = picture * (1 - shade) + shade * to_rgb(colour)

    ax.imshow(
        picture, aspect="auto", interpolation="nearest", extent=(-0.5, d - 0.5, n - 0.5, -0.5)
    )
    for which in ax.xaxis, ax.yaxis:
        which.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if d <= _MOST_NAMES:
        shown = [literal(shortened(name.removeprefix("column "))) for name in names]
        upright = sum(map(len, shown)) <= 2 * _MOST_NAMES
        ax.set_xticks(range(d), shown, rotation=0 if upright else 90, fontsize="small")
    title = f"{np.count_nonzero(left_out):,} of {n * d:,} cells were left out"
    ax.set_title(title, pad=_LEGEND_POINTS)
    ax.set(xlabel="column", ylabel="row")
    removed = f"removed row ({np.count_nonzero(outliers):,})"
    keys = [Patch(color=BLUE, label="missing or wild"), Patch(color=RED, alpha=0.6, label=removed)]
    # The map has no empty corner, so the legend stands between it and the title.
    above: dict = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
    ax.legend(handles=keys, fontsize="small", frameon=False, ncols=2, **above)
    return ax


def _pooled(shares: np.ndarray, axis: int) -> np.ndarray:
    """The means of at most `_MOST_LINES` runs along `axis`."""
    length = shares.shape[axis]
    edges = np.linspace(0, length, min(length, _MOST_LINES) + 1).round().astype(np.intp)
    runs = np.split(shares, edges[1:-1], axis)
    return np.stack([run.mean(axis) for run in runs], axis)
