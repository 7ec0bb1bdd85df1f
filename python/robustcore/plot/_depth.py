"""Depth contours over the rows."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from robustcore import depth
from robustcore._input.arrays import finite_array
from robustcore._input.table import as_table
from robustcore.plot._style import BLUE, GREY, RED, axes, legend, literal


def depth_contours(
    X: ArrayLike, levels: ArrayLike = (0.05, 0.1, 0.2, 0.3, 0.4), *, ax: Axes | None = None
) -> Axes:
    """The rows of two columns, their regions of Tukey depth, the Tukey median and the mean.

    Parameters
    ----------
    X : array_like of shape (n, 2)
    levels : float or array_like
        Depths, as shares in (0, 1]. A level that no point reaches is left out.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> len(depth_contours(X, [0.1, 0.3, 0.9]).patches)
    2
    """
    shares = np.unique(finite_array(levels, "levels", (0, 1)))
    regions = depth.depth_contours(X, shares)
    table = as_table(X)
    rows = table.view()
    ax = axes(ax)
    ax.scatter(
        rows[:, 0], rows[:, 1], s=8, c=GREY, alpha=0.6, linewidths=0, rasterized=len(rows) > 5000
    )
    for share, region, shade in zip(
        shares, regions, np.linspace(0.1, 0.45, len(shares)), strict=True
    ):
        if len(region):
            style: dict = {"facecolor": (BLUE, shade), "edgecolor": BLUE, "linewidth": 0.8}
            ax.fill(*region.T, **style, label=f"depth {share:g}")
    ax.plot(*depth.tukey_median(rows), "o", c="white", mec="black", label="Tukey median")
    ax.plot(*rows.mean(axis=0), "X", c=RED, mec="white", ms=9, label="mean")
    if table.labels is not None:
        ax.set(xlabel=literal(table.labels[0]), ylabel=literal(table.labels[1]))
    legend(ax)
    return ax
