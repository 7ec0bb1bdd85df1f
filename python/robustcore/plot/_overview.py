"""All the pictures of a fit, in one figure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore.plot._by_row import draw_lanes, draw_values
from robustcore.plot._cells import draw_cells
from robustcore.plot._fit import draw_projection, draw_spectrum
from robustcore.plot._fitted import FittedRows
from robustcore.plot._style import PANEL_INCHES, axes
from robustcore.plot._values import draw_groups, draw_histogram

Painter = Callable[[FittedRows, Axes], Axes]

# These panels have their legends beneath them.
_ROW_INCHES = PANEL_INCHES[1] + 0.4


def mean_fit(
    fit: MeanFit,
    X: ArrayLike | None = None,
    axis: Axis = 0,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """What was removed, why, and from where in the table. This is `MeanFit.plot`.

    The panels are `projection`, `spectrum`, `histogram` and `by_row`. One column gets `histogram`
    and `by_row`, and a fit by groups `groups` and `by_row`. With ``cells=True``, `cells` follows.

    Parameters
    ----------
    fit : MeanFit
    X : array_like, optional
        The table that was fitted. Needed only if `fit` was pickled or copied.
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
    >>> from robustcore import contamination, fit_mean
    >>> X, _ = contamination.shell(np.random.default_rng(0).normal(size=(1000, 200)), 0.1)
    >>> left, right = mean_fit(fit_mean(X))
    >>> left.get_legend_handles_labels()[1]
    ['kept (900)', 'removed, ... (100)']
    """
    rows = FittedRows(fit, X, axis)
    if ax is None:
        # pyplot picks a window system, which a caller with its own axes may not want.
        from matplotlib import pyplot

        return np.array(fill(pyplot.figure(layout="constrained"), rows)[:2])
    if isinstance(ax, Axes):
        ax.set_axis_off()
        ax = [ax.inset_axes((left, 0, 0.42, 1)) for left in (0, 0.58)]
    if len(pair := np.ravel(np.array(ax, object))) != 2:
        raise ValueError(f"ax must be one Axes or two, not {len(pair)}")
    return np.array([draw(rows, axes(own)) for draw, own in zip(_panels(rows), pair, strict=False)])


def fill(figure: Figure, rows: FittedRows) -> list[Axes]:
    """Size an empty figure, and draw all panels on it, two abreast."""
    panels = _panels(rows)
    height = (len(panels) + 1) // 2
    figure.set_size_inches(2 * PANEL_INCHES[0], height * _ROW_INCHES)
    grid = figure.add_gridspec(height, 2, hspace=0.07)
    places = [grid[k] for k in range(len(panels) - 1)] + [grid[len(panels) - 1 :]]
    return [draw(rows, axes(figure.add_subplot(p))) for draw, p in zip(panels, places, strict=True)]


def _panels(rows: FittedRows) -> list[Painter]:
    fit = rows.fit
    if rows.table.d == 1:
        return [draw_histogram if fit.groups is None else draw_groups, draw_values]
    panels: list[Painter] = [draw_groups]
    if fit.groups is None:
        panels = [draw_projection, draw_spectrum, draw_histogram]
    if fit.cells is None or fit.steps or fit.doubts:
        panels.append(lambda rows, ax: draw_lanes(fit, rows.names, ax))
    if (left_out := rows.left_out) is not None:
        panels.append(lambda rows, ax: draw_cells(left_out, fit.outliers, rows.names, ax))
    return panels
