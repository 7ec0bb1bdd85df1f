"""What the pictures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import FuncFormatter

from robustcore._mean import account

# From Okabe and Ito's palette, which stays distinct for colour-blind readers.
BLUE, RED, AMBER, GREY = "#0072B2", "#D55E00", "#E69F00", "#666666"
MARKERS = "os^vDPX<>"
PANEL_INCHES = (5.0, 3.8)
_LONGEST_NAME = 20
_FEW_DOTS = 50
# Two legend entries this long fill a panel's width.
_LONGEST_PAIR = 66


def new_axes(panels: int = 1) -> Any:
    # pyplot picks a window system, which a caller with its own axes may not want.
    from matplotlib import pyplot

    size = (panels * PANEL_INCHES[0], PANEL_INCHES[1])
    return pyplot.subplots(1, panels, figsize=size, layout="constrained")[1]


def axes(ax: Axes | None) -> Axes:
    """`ax`, checked, or new axes."""
    if ax is None:
        ax = new_axes()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes, not {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85, edgecolor="0.85", **options)


def legend_below(ax: Axes) -> None:
    """For a panel that has no empty corner. It hangs from the axis's label."""
    if labels := ax.get_legend_handles_labels()[1]:
        ncols = 2 if sum(sorted(map(len, labels))[-2:]) <= _LONGEST_PAIR else 1
        place: dict = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.4}
        found = ax.legend(fontsize="small", frameon=False, ncols=ncols, **place)
        for key in found.legend_handles:
            if isinstance(key, PathCollection):
                key.set(sizes=[30], alpha=0.9)


def dots(ax: Axes, places: np.ndarray, kinds: Iterable[Any], rows: np.ndarray) -> None:
    """The `rows` at their `places`, each in the style of its `Kind`."""
    size = float(np.clip(600 / np.sqrt(max(len(rows), 1)), 8, 30))
    for kind in kinds:
        own = places[kind.mask[rows]]
        # A few among thousands must catch the eye.
        is_rare = len(own) < _FEW_DOTS
        area = max(1.6 * size, 26 * is_rare) if kind.is_removed else size
        style = {"c": kind.colour, "marker": kind.marker, "alpha": 0.8 if is_rare else 0.5}
        ax.scatter(own[:, 0], own[:, 1], s=area, linewidths=0, label=kind.label, **style)


def shortened(name: str) -> str:
    return account.shortened(name, _LONGEST_NAME)


def literal(text: object) -> str:
    """A user's label, in which Matplotlib will see no formula and no request to hide it."""
    return (" " * str(text).startswith("_") + str(text)).replace("$", r"\$")


def log_scale(ax: Axes, which: str) -> None:
    """A logarithmic axis with plain numbers, and enough of them if its range is short."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")

    def minor(value: float, _: int) -> str:
        low, high = sorted(axis.get_view_interval())
        leading = f"{value:e}"[0]
        shown = high < 4 * low or (high < 200 * low and leading in "25")
        return f"{value:g}" if shown else ""

    if np.abs(np.log10(axis.get_view_interval())).max() < 5:
        axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(FuncFormatter(minor))
