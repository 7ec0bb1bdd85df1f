"""An axis in a column's own units, on which a code such as -999999 cannot squash the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from robustcore._common.checks import Floats
from robustcore._mean.account import digits_for, number

# In widths of the kept values' range. What lies farther out is drawn in a margin.
_REACH = 2.5
_MARGIN = 0.14
# A column that is never negative is drawn on a log scale if it reaches this many times its median.
_LONG_TAIL = 50
_BINS = 16, 50
_LONGEST_TICK = 8


class Window:
    """`kept` values are all in view, and the near `others` and `marks`, such as means."""

    def __init__(self, kept: Floats, others: Floats, marks: Floats) -> None:
        self._values = values = np.concatenate([kept, others])
        kept = kept if len(kept) else values if len(values) else np.zeros(1)
        positive = kept[kept > 0]
        self.is_log = kept.min() >= 0 < len(positive)
        self.is_log = self.is_log and kept.max() / _LONG_TAIL > np.median(positive)
        body, warped = self._warp(positive if self.is_log else kept), self._warp(values)
        low, high = body.min(), body.max()
        width = high - low or abs(high) or 1
        start, stop = low - _REACH * width, high + _REACH * width
        near, marks = (v[(start <= v) & (v <= stop)] for v in (warped, self._warp(marks)))
        low, high = np.r_[near, marks].min(initial=low), np.r_[near, marks].max(initial=high)
        self._ends = (low, high) if high > low else (low - width / 2, high + width / 2)
        self._beyond = values[warped < low], values[warped > high]
        self.edges = self._unwarp(self._bin_edges(near))

    def placed(self, values: Any, depth: float = 1.0) -> Any:
        """Where values are drawn: at themselves, or in a margin, which runs from 0.5 to 1.5."""
        warped, (low, high) = self._warp(np.asarray(values)), self._ends
        below, above = self._at(-depth * _MARGIN), self._at(1 + depth * _MARGIN)
        return np.where(warped < low, below, np.where(warped > high, above, values))

    def counts(self, values: Floats) -> np.ndarray:
        """How many values fall in each of the `bars`."""
        warped, (low, high) = self._warp(values), self._ends
        below, above = warped < low, warped > high
        inner = np.searchsorted(self.edges[1:-1], values[~below & ~above], "right")
        counts = np.bincount(inner, minlength=len(self.edges) - 1)
        return np.r_[below.sum(), 0, counts, 0, above.sum()]

    def bars(self) -> Floats:
        """The edges of a histogram's bars, with a bar in each margin."""
        half = _MARGIN / 8
        below, above = (self._at(np.array([x - half, x + half])) for x in (-_MARGIN, 1 + _MARGIN))
        return np.concatenate([below, self.edges, above])

    def dress(self, ax: Axes, which: str, name: str) -> None:
        """Set the scale, the ticks and the label of the axis, and shade its margins."""
        low, high = self._unwarp(np.array(self._ends))
        ax.set(**{f"{which}scale": "log" if self.is_log else "linear", f"{which}label": name})
        digits = digits_for(low, high)
        ticks = {tick: _tick(tick, digits) for tick in self._ticks(low, high, digits)}
        limits = []
        for end, outward, values in zip((0, 1), (-1, 1), self._beyond, strict=True):
            inner, outer = self._at(end + outward * _MARGIN * np.array([0.5, 1.55]))
            limits.append(outer if len(values) else inner)
            if len(values):
                (ax.axvspan if which == "x" else ax.axhspan)(inner, outer, color="0.93", zorder=0)
                ends = dict.fromkeys(_short(v, digits) for v in (values.min(), values.max()))
                _name_margin(ax, which, self._at(end + outward * _MARGIN * 1.35), " to ".join(ends))
        getattr(ax, f"set_{which}ticks")(list(ticks), list(ticks.values()))
        getattr(ax, f"set_{which}ticks")([], minor=True)
        ax.set(**{f"{which}lim": limits})

    def _ticks(self, low: float, high: float, digits: int) -> Floats:
        if self.is_log:
            subs = (1.0,) if high > 300 * low else (1.0, 3.0)
            ticks = np.asarray(LogLocator(subs=subs, numticks=7).tick_values(low, high))
        else:
            count = 6 if len(number(high, digits)) < _LONGEST_TICK - 1 else 4
            locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=self._is_whole())
            ticks = np.asarray(locator.tick_values(low, high))
        return ticks[(self._at(-_MARGIN / 4) <= ticks) & (ticks <= self._at(1 + _MARGIN / 4))]

    def _bin_edges(self, near: Floats) -> Floats:
        """Values on a grid get as many of its points in each bin, or the bars would ripple."""
        (low, high), bins = self._ends, int(np.clip(2 * np.sqrt(len(near)), *_BINS))
        grid = 0 if self.is_log else np.diff(np.unique(near)).min(initial=high - low)
        if grid < (high - low) / bins / 20:
            return np.linspace(low, np.nextafter(high, np.inf), bins + 1)
        if grid > (high - low) / bins * 2:
            grid /= np.ceil(grid * bins / 2 / (high - low))
        width = grid * np.ceil((high - low) / bins / grid)
        return low - grid / 2 + width * np.arange((high - low + grid / 2) // width + 2)

    def _is_whole(self) -> bool:
        return bool((self._values == np.round(self._values)).all())

    def _at(self, share: Any) -> Any:
        low, high = self._ends
        return self._unwarp(low + share * (high - low))

    def _warp(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log10(values.clip(0)) if self.is_log else values

    def _unwarp(self, warped: Any) -> Any:
        return 10.0**warped if self.is_log else warped


def _name_margin(ax: Axes, which: str, place: float, text: str) -> None:
    if which == "x":
        along: dict = {
            "transform": ax.get_xaxis_transform(),
            "ha": "center",
            "va": "top",
            "rotation": 90,
        }
        ax.text(place, 0.98, text, size="small", **along)
    else:
        ax.text(0.01, place, text, size="small", transform=ax.get_yaxis_transform(), va="center")


def _tick(value: float, digits: int) -> str:
    if len(told := number(value, digits)) < _LONGEST_TICK - 1:
        return told
    power = np.format_float_scientific(float(told), trim="-", exp_digits=1).replace("+", "")
    return min(told, power, key=len)


def _short(value: float, digits: int) -> str:
    told = number(value, digits)
    return told if len(told) <= max(_LONGEST_TICK, digits + 2) else f"{value:.3g}"
