"""The accuracy line, regret over time, and a benchmark's errors."""

from collections.abc import Callable
from itertools import cycle
from statistics import fmean, median

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from robustcore._common.checks import choice
from robustcore.bench import Results, Trial
from robustcore.bench._results import answered, error_ratio, grouped
from robustcore.online import Learner, RegretHistory
from robustcore.plot._style import BLUE, GREY, MARKERS, RED, axes, legend, literal, log_scale
from robustcore.shift import AccuracyLine

_X_LABELS = {"d": "dimension", "n": "rows", "eps": "corrupted share", "seconds": "seconds"}
_MEASURES: dict[str, tuple[str, Callable[[list[Trial]], float]]] = {
    "ratio": ("error over the oracle's", error_ratio),
    "excess": ("error less the oracle's", lambda ts: fmean(t.error - t.oracle_error for t in ts)),
    "error": ("error", lambda ts: fmean(t.error for t in ts)),
}
_ROUND_ACCURACIES = (1e-4, 1e-3, 0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99, 0.999, 0.9999)


def accuracy_line(line: AccuracyLine, *, ax: Axes | None = None) -> Axes:
    """The models, their line and its interval for a new model, on the line's own scale.

    Parameters
    ----------
    line : AccuracyLine
        From `robustcore.shift.fit_line`.
    ax : Axes, optional

    Returns
    -------
    Axes
        Its data coordinates are accuracies, so that more models can be drawn on it.

    Examples
    --------
    >>> from robustcore.shift import fit_line
    >>> ax = accuracy_line(fit_line([0.6, 0.7, 0.8, 0.9], [0.47, 0.59, 0.69, 0.83]))
    >>> _ = ax.plot(0.85, 0.82, "*")
    """
    _require(line, "line", AccuracyLine)
    ax, scale = axes(ax), line._axis
    inside = np.asarray(scale.back(line._x))
    outside = line.predict(inside).accuracy + line.effective_robustness
    margin = 0.08 * np.ptp(line._x)
    grid = np.asarray(scale.back(np.linspace(line._x.min() - margin, line._x.max() + margin, 100)))
    fitted, low, high = line.predict(grid)
    if line.scale != "linear":
        ax.set_xscale("function", functions=(scale.forward, scale.back))  # type: ignore[arg-type]
        ax.set_yscale("function", functions=(scale.forward, scale.back))  # type: ignore[arg-type]

    band = f"{100 * line.confidence:g}% interval for a new model"
    ax.scatter(inside, outside, c=BLUE, s=22, linewidths=0, zorder=3, label="models")
    ax.plot(grid, fitted, c=RED, label=f"slope {line.slope:.2f}, $R^2$ {line.r2:.3f}")
    ax.fill_between(grid, low, high, color=RED, alpha=0.15, linewidth=0, label=band)
    ax.plot(grid, grid, "--", c=GREY, lw=1, label="no loss")
    ax.set(
        xlim=grid[[0, -1]],
        xlabel=f"accuracy on original data ({line.scale} scale)",
        ylabel="accuracy on shifted data",
    )
    for axis in (ax.xaxis, ax.yaxis):
        least, most = axis.get_view_interval()
        ticks = [tick for tick in _ROUND_ACCURACIES if least <= tick <= most]
        if line.scale != "linear" and len(ticks) >= 4:
            axis.set_ticks(ticks)
        else:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    legend(ax)
    return ax


def regret(
    learner: Learner | RegretHistory, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """A learner's regret over time and, dashed, its proven bound.

    Parameters
    ----------
    learner : Learner or RegretHistory
        From `robustcore.online`.
    label : str, optional
        Its name in the legend, to tell several learners on one `ax` apart.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore.online import MultiplicativeWeights
    >>> learner = MultiplicativeWeights(2)
    >>> for loss in [(0, 1), (1, 0), (0, 1)]:
    ...     _ = learner.update(loss)
    >>> regret(learner, label="Hedge").get_legend_handles_labels()[1]
    ['Hedge', 'Hedge, bound']
    """
    history = learner.history if isinstance(learner, Learner) else learner
    _require(history, "learner", RegretHistory, Learner)
    ax, name = axes(ax), literal(label or "regret")
    (curve,) = ax.plot(history.rounds, history.regret, label=name)
    if np.isfinite(history.regret_bound[1:]).any():
        style: dict = {"c": curve.get_color(), "lw": 1, "label": f"{name}, bound"}
        ax.plot(history.rounds, history.regret_bound, "--", **style)
    ax.set(xlabel="round", ylabel="regret")
    legend(ax)
    return ax


def benchmark(results: Results, *, x: str = "d", y: str = "ratio", ax: Axes | None = None) -> Axes:
    """Each estimator's error against dimension, rows, corrupted share or time.

    Parameters
    ----------
    results : Results
        From `robustcore.bench.run`. A point averages all trials at its `x`, except failed ones.
    x : {"d", "n", "eps", "seconds"}
        Against time, an estimator is one point, at its median.
    y : {"ratio", "excess", "error"}
        The error over the oracle's, as in `Results.table`; the mean error less the oracle's; or
        the mean error.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import bench
    >>> results = bench.run(["auto", "mean"], attacks="shell", shapes=[(500, 10), (500, 40)])
    >>> benchmark(results, x="d").lines[0].get_xdata().tolist()
    [10, 40]
    """
    _require(results, "results", Results)
    choice(x, "x", (*_X_LABELS,))
    y_label, measure = _MEASURES[choice(y, "y", (*_MEASURES,))]
    ax = axes(ax)
    heights: list[float] = []
    by_estimator = grouped(results.trials, ["estimator", "told"]).items()
    for ((name, told), trials), marker in zip(by_estimator, cycle(MARKERS)):
        good = answered(trials)
        if x == "seconds":
            points = {median(trial.seconds for trial in good): good} if good else {}
        else:
            points = {value: some for (value,), some in sorted(grouped(good, [x]).items())}
        label = literal(name) + (f" (told {told.replace(' ', ', ')})" if told else "")
        label += f", {len(trials) - len(good)} failed" * (len(good) < len(trials))
        errors = [measure(some) for some in points.values()]
        # Hollow, and the first one larger, since good estimators lie on top of each other.
        style: dict = {"marker": marker, "mfc": "none", "ms": 5 if heights else 10, "lw": 1.2}
        ax.plot(np.array(list(points)), errors, **style, label=label)
        heights += errors
    if y != "excess" and heights and max(heights) > 10 * min(heights) > 0:
        log_scale(ax, "y")
    places = np.concatenate([line.get_xdata() for line in ax.lines])
    ax.margins(y=0.1)
    if x == "eps":
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    elif len(places) and places.max() > 10 * places.min() > 0:
        log_scale(ax, "x")
    ax.set(xlabel=_X_LABELS[x], ylabel=y_label)
    legend(ax)
    return ax


def _require(value: object, name: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be of type {wanted}, not {type(value).__name__}")
