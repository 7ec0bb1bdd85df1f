"""The differences that `compare` found."""

import numpy as np
from matplotlib.axes import Axes

from robustcore import Comparison
from robustcore._common.checks import integer
from robustcore._compare.result import LEVEL
from robustcore.plot._style import GREY, RED, axes, legend, literal

_LONGEST_NAME = 28


def comparison(result: Comparison, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The columns that differ most surely, each with its 95% interval.

    Columns have units of their own, so the axis is in standard errors, and each difference is
    written out beside it.

    Parameters
    ----------
    result : Comparison
    most : int
        The number of columns to show.
    ax : Axes, optional

    Examples
    --------
    >>> from robustcore import compare
    >>> A, B = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> comparison(compare(A, B + [0, 1, 0])).get_yticklabels()[0].get_text()
    '1'
    """
    if not isinstance(result, Comparison):
        raise TypeError(f"result must be what compare returns, not {type(result).__name__}")
    return draw(result, ("A", "B"), integer(most, "most", 1), axes(ax))


def draw(result: Comparison, sides: tuple[str, str], most: int, ax: Axes) -> Axes:
    shown = result._ranking()[:most]
    differences, errors = result._difference[shown], result._noise[0, shown]
    places, differs = np.arange(len(shown)), result._pvalues[shown] < LEVEL
    with np.errstate(all="ignore"):
        ends = np.array([differences, *(end[shown] for end in result._interval(1 - LEVEL))])
        centre, low, high = ends / errors
    # A column that is constant on each side has no standard error, and is drawn at the edge.
    edge = max(np.abs([low, high]).max(where=np.isfinite(low), initial=0), 3)
    centre, low, high = (np.nan_to_num(x, posinf=edge, neginf=-edge) for x in (centre, low, high))
    ax.axvline(0, color="0.8", linewidth=1)
    for chosen, colour, label in ((differs, RED, "differs"), (~differs, GREY, "no evidence")):
        if chosen.any():
            ax.hlines(places[chosen], low[chosen], high[chosen], colour)
            ax.plot(centre[chosen], places[chosen], "o", color=colour, label=label)
    ax.set_yticks(places, [literal(_cut(result._name(j))) for j in shown])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    beside = ax.secondary_yaxis("right")
    beside.set_ticks(places, [f"{difference:+.3g}" for difference in differences])
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    beside.set_ylabel("difference, in the column's unit")
    first, second = (literal(_cut(name)) for name in sides)
    ax.set_xlabel(f"{second} less {first}, in standard errors, with 95% interval")
    lost = " and ".join(f"{out.sum()} of {len(out)}" for out in result.outliers)
    uneven = ", unevenly" * result.uneven_loss
    ax.set_title(f"{result._verdict()}\nRows removed: {lost}{uneven}", fontsize="medium")
    # The last columns lie near zero, which leaves the wider corner free.
    legend(ax, loc="lower left" if -low.min() > high.max() else "lower right")
    return ax


def _cut(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
