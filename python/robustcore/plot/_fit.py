"""Why a fit removed the rows that it did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer
from robustcore._input.table import Axis
from robustcore._mean import MeanFit
from robustcore.linalg import top_eigenpairs
from robustcore.plot._fitted import FittedRows
from robustcore.plot._style import AMBER, BLUE, RED, axes, legend, log_scale, new_axes
from robustcore.plot._telling import telling_view

_MOST_GROUPS = 8
# Farther out than this many standard deviations, an axis turns logarithmic.
_LINEAR_REACH = 100


def mean_fit(
    fit: MeanFit,
    X: ArrayLike | None = None,
    axis: Axis = 0,
    *,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """`projection` and `spectrum` together. This is `MeanFit.plot`.

    Parameters
    ----------
    fit : MeanFit
    X : array_like, optional
        The table that was fitted. Needed only if `fit` was pickled or copied.
    axis : int, tuple of int or None
        As passed to `fit_mean`; used only with `X`.
    ax : Axes or a pair of Axes, optional
        A single one is split in two.

    Returns
    -------
    ndarray of two Axes

    Examples
    --------
    >>> from robustcore import contamination, fit_mean
    >>> X, _ = contamination.shell(np.random.default_rng(0).normal(size=(1000, 200)), 0.1)
    >>> left, right = mean_fit(fit_mean(X))
    >>> left.get_legend_handles_labels()[1]
    ['kept (900)', 'removed (100)']
    """
    rows = FittedRows(fit, X, axis)
    if isinstance(ax, Axes):
        ax.set_axis_off()
        pair = [ax.inset_axes((left, 0, 0.42, 1)) for left in (0, 0.58)]
    else:
        pair = list(np.ravel(new_axes(2) if ax is None else ax))  # type: ignore[arg-type]
    if len(pair) != 2:
        raise ValueError(f"ax must be one Axes or two, not {len(pair)}")
    return np.array([_projection(rows, axes(pair[0])), _spectrum(rows, 20, axes(pair[1]))])


def projection(
    fit: MeanFit, X: ArrayLike | None = None, axis: Axis = 0, *, ax: Axes | None = None
) -> Axes:
    """The rows, along the two directions in which the removed ones stand out most.

    If none was removed, the directions are those of the doubted rows, or else the principal
    components of the standardised columns. A large table is shown by a sample.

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
    return _projection(FittedRows(fit, X, axis), axes(ax))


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
    return _spectrum(FittedRows(fit, X, axis), integer(k, "k", 1), axes(ax))


def _projection(rows: FittedRows, ax: Axes) -> Axes:
    fit = rows.fit
    removed = fit.outliers & rows.finite
    doubted = np.zeros_like(removed)
    for step in fit.doubts:
        doubted[step.rows] = ~fit.outliers[step.rows]
    kinds = [
        ("kept", ~fit.outliers & ~doubted & rows.present, BLUE, "o"),
        ("doubted, but kept", doubted, AMBER, "s"),
        ("removed", removed, RED, "X"),
    ]
    # In proportion, except that a few removed rows must not drop out of the sample.
    sizes = [max(int(rows.budget * mask.mean()), rows.budget // 10) for _, mask, _, _ in kinds]
    shown = np.sort(np.concatenate([*map(rows.sample, (kind[1] for kind in kinds), sizes)]))
    suspect, steps = (removed, fit.steps) if removed.any() else (doubted, fit.doubts)
    if suspect[shown].all():
        suspect = np.zeros_like(suspect)
    largest = sorted(steps, key=lambda step: -len(step.rows))[:_MOST_GROUPS]
    groups = [np.isin(shown, step.rows) & suspect[shown] for step in largest]
    view = telling_view(rows.take(shown), suspect[shown], groups)
    one_direction = not view[:, 1].any()
    if one_direction:
        view[:, 1] = shown

    size = float(np.clip(600 / np.sqrt(len(shown)), 8, 30))
    for name, mask, colour, marker in kinds:
        if mask.any():
            style: dict = {"c": colour, "marker": marker, "s": size * (1.6 if marker == "X" else 1)}
            label = f"{name} ({np.count_nonzero(mask):,})"
            ax.scatter(*view[mask[shown]].T, **style, alpha=0.55, linewidths=0, label=label)
    if not rows.finite.all():
        ax.plot([], [], " ", label=f"not finite ({np.count_nonzero(~rows.finite):,})")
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
    legend(ax, markerscale=1.5)
    return ax


def _compress(ax: Axes, which: str, values: Floats) -> None:
    """Logarithmic beyond ten, and with room for the kept rows however far out the others lie."""
    decades = int(np.log10(np.abs(values).max()))
    getattr(ax, f"set_{which}scale")("symlog", linthresh=10, linscale=decades / 2)
    powers = 10.0 ** np.arange(1, decades + 1, 1 + decades // 4)
    ticks = np.r_[-powers[::-1], 0, powers]
    getattr(ax, f"set_{which}ticks")(ticks[(values.min() <= ticks) & (ticks <= values.max())])


def _spectrum(rows: FittedRows, k: int, ax: Axes) -> Axes:
    weights, finite, title = rows.weights, rows.finite * rows.given, "Spectrum of the covariance"
    if not isinstance(rows.table.cells, np.ndarray):
        shown = np.sort(rows.sample(finite > 0, rows.budget))
        X, weights, finite = rows.take(shown), weights[shown], finite[shown]
        title += f", in {len(shown):,} rows"
    else:
        X = rows.table.view()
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
