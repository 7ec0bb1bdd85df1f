"""A fit in all columns at once: the rows' most telling projection, and the spectrum."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer
from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore.linalg import top_eigenpairs
from robustcore.plot._fitted import FittedRows, sample
from robustcore.plot._kinds import Kind, among, kinds_of
from robustcore.plot._style import BLUE, RED, axes, dots, legend, legend_below, log_scale
from robustcore.plot._telling import telling_view

_MOST_GROUPS = 8
# Farther out than this many standard deviations, an axis turns logarithmic.
_LINEAR_REACH = 100
_MOST_RINGS = 4
# Copies are marked if they are this share of their kind, as a table of counts has many by chance.
_MARKED_SHARE = 0.05


def projection(
    fit: MeanFit, X: ArrayLike | None = None, axis: Axis = 0, *, ax: Axes | None = None
) -> Axes:
    """The rows, along the two directions in which the removed ones stand out most.

    If none was removed, the directions are those of the doubted rows, or else the principal
    components of the standardised columns. A large table is shown by a sample. Each step has
    its colour, and a ring with a count marks exact copies.

    Parameters
    ----------
    fit, X, axis
        As for `mean_fit`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> projection(fit_mean(np.random.default_rng(0).normal(size=(500, 5)))).get_title()
    'Nothing stands out'
    """
    return draw_projection(FittedRows(fit, X, axis), axes(ax))


def spectrum(
    fit: MeanFit, X: ArrayLike | None = None, axis: Axis = 0, *, k: int = 20, ax: Axes | None = None
) -> Axes:
    """The covariance's largest eigenvalues, of all finite rows and under the fit's weights.

    Parameters
    ----------
    fit, X, axis
        As for `mean_fit`.
    k : int
        How many eigenvalues, at most.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import fit_mean
    >>> fit = fit_mean([1, 2, 3, 1002], eps=0.25, sigma=1, method="filter")
    >>> before, after = spectrum(fit).lines
    >>> before.get_ydata().round(), after.get_ydata().round(2)
    (array([187500.]), array([0.67]))
    """
    return draw_spectrum(FittedRows(fit, X, axis), axes(ax), integer(k, "k", 1))


def draw_projection(rows: FittedRows, ax: Axes) -> Axes:
    rows.require_one_group()
    fit, kinds = rows.fit, among(kinds_of(rows.fit, rows.names), rows.finite)
    removed = fit.outliers & rows.finite
    doubted = np.zeros_like(removed)
    for step in fit.doubts:
        doubted[step.rows] = ~fit.outliers[step.rows]
    shown = sample([kind.mask for kind in kinds], rows.budget)
    cells = rows.take(shown)
    suspect, steps = (removed, fit.steps) if removed.any() else (doubted, fit.doubts)
    if suspect[shown].all():
        suspect = np.zeros_like(suspect)
    largest = sorted(steps, key=lambda step: -len(step.rows))[:_MOST_GROUPS]
    groups = [np.isin(shown, step.rows) & suspect[shown] for step in largest]
    view = telling_view(cells, suspect[shown], groups)
    one_direction = not view[:, 1].any()
    if one_direction:
        view[:, 1] = shown

    dots(ax, view, kinds, shown)
    if not one_direction:
        _ring_copies(ax, cells, view, kinds, shown)
    if not rows.finite.all():
        ax.plot(
            [], [], " ", label=f"not drawn: a missing value ({np.count_nonzero(~rows.finite):,})"
        )
    for which, values in zip("x" if one_direction else "xy", view.T, strict=False):
        if np.abs(values).max() > _LINEAR_REACH:
            _compress(ax, which, values)
    first = "most telling direction" if suspect.any() else "first principal component"
    second = "next direction" if suspect.any() else "second principal component"
    title = "Which rows were removed" if removed.any() else "Which rows were doubted"
    ax.set(
        title=title if suspect.any() else "Nothing stands out",
        xlabel=f"{first} (standard deviations)",
        ylabel="row" if one_direction else second,
    )
    legend_below(ax)
    return ax


def _ring_copies(
    ax: Axes, cells: Floats, view: Floats, kinds: list[Kind], shown: np.ndarray
) -> None:
    """Copies lie on one spot, and would pass for one row."""
    rings = []
    for kind in kinds:
        own, whole = np.flatnonzero(kind.mask[shown]), np.count_nonzero(kind.mask)
        alike = defaultdict(list)
        for i in own:
            alike[hash((cells[i] + 0).tobytes())].append(i)
        for copies in alike.values():
            if len(copies) > max(1 if kind.is_removed else 2, _MARKED_SHARE * len(own)):
                count = len(copies) * whole / len(own)
                told = f"{count:,.0f}"
                if len(copies) < len(own) < whole:
                    told = f"about {float(f'{count:.2g}'):,.0f}"
                rings.append((count, told, copies[0], kind.colour))
    middle = view[:, 0].min() / 2 + view[:, 0].max() / 2
    for _, told, i, colour in sorted(rings, reverse=True)[:_MOST_RINGS]:
        ax.plot(*view[i], "o", ms=13, mfc="none", mec=colour, mew=1.5)
        is_left = view[i, 0] < middle
        side: dict = {"ha": "left" if is_left else "right", "va": "center", "size": "small"}
        offset = (10 if is_left else -10, 0)
        ground = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1}
        ax.annotate(
            f"{told} copies", view[i], offset, textcoords="offset points", bbox=ground, **side
        )


def _compress(ax: Axes, which: str, values: Floats) -> None:
    """Logarithmic beyond ten, and with room for the kept rows however far out the others lie."""
    decades = int(np.log10(np.abs(values).max()))
    getattr(ax, f"set_{which}scale")("symlog", linthresh=10, linscale=decades / 2)
    ax.autoscale(axis=which)  # type: ignore[arg-type]
    powers = 10.0 ** np.arange(1, decades + 1, 1 + decades // 4)
    ticks = np.r_[-powers[::-1], 0, powers]
    getattr(ax, f"set_{which}ticks")(ticks[(values.min() <= ticks) & (ticks <= values.max())])


def draw_spectrum(rows: FittedRows, ax: Axes, k: int = 20) -> Axes:
    rows.require_one_group()
    weights, finite = rows.fit.weights * rows.given, rows.finite * rows.given
    title, X = "Spectrum of the covariance", rows.X
    if not isinstance(X, np.ndarray):
        shown = sample([finite > 0], rows.budget)
        X, weights, finite = rows.take(shown), weights[shown], finite[shown]
        title += f", in {len(shown):,} rows"
    elif rows.left_out is not None:
        X = rows.take(slice(None))
    k = min(k, X.shape[1], max(int(np.count_nonzero(weights)) - 1, 1))
    spectra = []
    for label, shares, colour, marker in (
        ("before", finite, RED, "X"),
        ("after", weights, BLUE, "o"),
    ):
        values = _eigenvalues(X, k, shares)
        label += "" if np.isfinite(values[0]) else " (overflows)"
        ax.plot(np.arange(1, k + 1), values, marker=marker, ms=5, lw=1, c=colour, label=label)
        spectra.append(values)
    positive = [value for value in np.ravel(spectra) if 0 < value < np.inf]
    if positive and max(positive) / 30 > min(positive):
        log_scale(ax, "y")
    else:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.set(title=title, xlabel="rank", ylabel="eigenvalue")
    legend(ax)
    return ax


def _eigenvalues(X: np.ndarray, k: int, weights: np.ndarray) -> Floats:
    """The top `k`, with NaN for those that are lost in the rounding of the first."""
    values = top_eigenpairs(X, k, weights.astype(float), tolerance=1e-2, max_passes=30).values
    resolution = 10 * np.finfo(values.dtype).eps
    return np.where(values >= resolution * values[0], values, np.nan).astype(np.float64)
