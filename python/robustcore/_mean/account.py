"""What a fit did, as a person would say it: which column, which values, how many rows.

The sentences are plain text, with names as they were given: whoever shows them escapes them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robustcore._mean.summary import Summary, column_of, dense, group_means, summarise

NOT_CONVERGED = "NOT CONVERGED: the rows that remain still vary more than they should"

_PHRASES = {
    "non-finite": "with a missing value",
    "far": "far from the rest",
    "separated": "apart from the rest",
    "tight": "much more alike than the rest",
    "overlapping": "at the edge of the rest",
    "spectral": "along a direction that varied too much",
}
_OTHER_PHRASE = "unlike the rest"
_COLUMNS_TOLD = 3
_VALUES_TOLD = 2
_RUNS_TOLD = 8
_DIGITS = 4
_LONGEST_NAME = 40
# Of many columns, any row tops a few. It takes this share of the kept rows' range to stand out.
_CLEARLY_BEYOND = 0.5
_SPREAD_SAMPLE_ROWS, _SPREAD_SAMPLE_CELLS = 4000, 1 << 21


@dataclass(eq=False)
class Account:
    """`X` is the fitted table, as `summary` takes it, and `cells` has its shape.

    The rest is `MeanFit`'s. A `step` is a `Step`, from the fit's `steps` or `doubts`.
    """

    X: Any
    names: Sequence[str]
    outliers: np.ndarray
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    cells: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._kept: dict[tuple[int, ...], Summary] = {}

    def plain_mean(self, group: int = 0) -> np.ndarray:
        """Of all finite cells, as `numpy.nanmean` would have it."""
        return self._plain_means[group]

    def moved(self, means: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """How far each group's `means` are from `plain`, in the kept rows' own spread."""
        groups = np.zeros(len(self.outliers), np.intp) if self.groups is None else self.groups
        present = self.sample_weight is None or self.sample_weight > 0
        kept = np.flatnonzero(~self.outliers & present & (groups >= 0))
        size = min(_SPREAD_SAMPLE_ROWS, 1 + _SPREAD_SAMPLE_CELLS // means.shape[1])
        rows = kept[:: 1 + len(kept) // size]
        with np.errstate(all="ignore"):
            gaps = np.abs(dense(self.X[rows]) - means[groups[rows]])
            counted = np.isfinite(gaps) & (self.cells is None or ~self.cells[rows])
            spread = np.sum(gaps, axis=0, where=counted) / counted.sum(axis=0)
            # In a constant column, any speck of rounding would be the largest move of all.
            spread[spread == 0] = np.median(spread[spread > 0]) if (spread > 0).any() else 0
            rounding = 8 * np.finfo(means.dtype).eps * np.abs(means) + 1e-5 * spread
            shift = np.abs(plain - means)
            return np.nan_to_num(np.where(shift > rounding, shift / spread, 0))

    def details(self, step: Any) -> list[str]:
        """Which columns and which values, a sentence for each."""
        if not len(step.rows):
            return []
        own = summarise(self.X, step.rows, left_out=self.cells)
        if step.reason == "non-finite":
            return [f"no value in {self._counts(own.missing)}"]
        # Rows that were doubted are among the kept ones, and must not be compared with themselves.
        stayed = step.rows[~self.outliers[step.rows]]
        kept = self._kept_beside(step.rows[0], stayed)
        others = "the other rows" if len(stayed) else "the kept rows"
        excess, d = kept.excess(own.low, own.high), len(self.names)
        columns = self._telling(step, excess)
        told = [self._column(j, step.rows, kept, others) for j in columns[:_COLUMNS_TOLD]]
        beyond = int(np.count_nonzero(excess > _CLEARLY_BEYOND))
        if beyond > max(d / 2, _COLUMNS_TOLD):
            told[1:] = [f"{beyond} of the {d} columns are out of range"]
        elif len(columns) > _COLUMNS_TOLD:
            told.append(f"and {counted(len(columns) - _COLUMNS_TOLD, 'more column')}")
        if len(step.rows) > 1 and d > 1 and (own.low == own.high).all():
            # Copies of an ordinary row differ from the mean somewhere, and that says nothing.
            copies = "they are copies of one row" if own.low.any() else "they are all zero"
            return [copies, *(told if excess.any() else ())]
        return told or [": ".join(["no one column shows it", *_distance(step)])]

    def of_row(self, i: int, step: Any | None) -> str:
        """Why one row went, by its own cells if they show it."""
        row = np.asarray(self.X[i], np.float64)
        if self.cells is not None:
            row = np.where(self.cells[i], np.nan, row)
        elif len(missing := np.flatnonzero(~np.isfinite(row)).tolist()):
            return f"no value in {some([self.names[j] for j in missing], _COLUMNS_TOLD)}"
        excess = self._kept_beside(i).excess(row, row)
        columns = [j for j in self._telling(step, excess) if excess[j] > 0]
        cells = [f"{self.names[j]} is {row[j]:.7g}" for j in columns]
        return some(cells, _COLUMNS_TOLD) or (
            _OTHER_PHRASE if step is None else f"one of {headline(step)}"
        )

    def of_cells(self) -> list[str]:
        """What the cells that were left out held, for the columns with most of them."""
        if self.cells is None:
            return []
        counts, told = self.cells.sum(axis=0), []
        for j in largest(counts)[:_COLUMNS_TOLD]:
            values = np.asarray(self.X[self.cells[:, j], j], np.float64)
            wild, parts = values[np.isfinite(values)], []
            if len(wild) < len(values):
                parts.append(f"has no value in {counted(len(values) - len(wild), 'row')}")
            if len(wild):
                others = self.X[~self.cells[:, j], j]
                middle = float(np.median(others)) if len(others) else 0
                sides = _sides(wild[wild < middle], wild[wild >= middle], _DIGITS)
                parts.append(f"is {sides} in {counted(len(wild), 'row')}")
            told.append(f"{self.names[j]} {', and '.join(parts)}")
        if (more := int(np.count_nonzero(counts)) - _COLUMNS_TOLD) > 0:
            told.append(f"and {counted(more, 'more column')}")
        return told

    def _telling(self, step: Any | None, excess: np.ndarray) -> list[int]:
        """The columns that the step names, and then others that are plainly out of range."""
        named = [0] if len(excess) == 1 else [] if step is None else step.columns.tolist()
        beyond = largest(np.where(excess > _CLEARLY_BEYOND, excess, 0)).tolist()
        return list(dict.fromkeys(named + beyond))

    def _column(self, j: int, rows: np.ndarray, kept: Summary, others: str) -> str:
        values = column_of(self.X, j, rows)
        values = values[np.isfinite(values) & (self.cells is None or ~self.cells[rows, j])]
        low, high, name = kept.low[j], kept.high[j], self.names[j]
        if not len(values) or not low <= high:
            return f"{name} has no values to compare"
        below, above, digits = values[values < low], values[values > high], digits_for(low, high)
        outside = len(below) + len(above)
        usual = f"where {others} have {_span(low, high, digits)}"
        if (
            2 * outside > len(values)
            or kept.excess(values.min(), values.max())[j] > _CLEARLY_BEYOND
        ):
            share = f" in {outside} of them" * (outside < len(rows))
            return f"{name} is {_sides(below, above, digits)}{share}, {usual}"
        if values.min() == values.max():
            return f"{name} is {number(values[0], digits)}, {usual}"
        own, theirs = (number(mean, digits) for mean in (values.mean(), kept.mean[j]))
        return f"{name} averages {own}, where {others} average {theirs}"

    def _counts(self, counts: np.ndarray) -> str:
        columns = largest(counts)
        alone = len(columns) == 1
        named = [self.names[j] + ("" if alone else f" ({counts[j]})") for j in columns]
        return some(named, _COLUMNS_TOLD)

    def _kept_beside(self, i: int, but: Any = ()) -> Summary:
        """Of the kept rows in the group of row `i`, `but` for some."""
        key = (0 if self.groups is None else int(self.groups[i]), *but)
        if key not in self._kept:
            rows = self._members(key[0])
            rows = np.setdiff1d(rows[~self.outliers[rows]], but, assume_unique=True)
            self._kept[key] = summarise(self.X, rows, self.sample_weight, self.cells)
        return self._kept[key]

    def _members(self, group: int) -> np.ndarray:
        if self.groups is None:
            return np.arange(len(self.outliers))
        order, groups = self._by_group
        return order[slice(*np.searchsorted(groups, [group, group + 1]))]

    @cached_property
    def _by_group(self) -> tuple[np.ndarray, np.ndarray]:
        groups = np.asarray(self.groups)
        return (order := np.argsort(groups, kind="stable")), groups[order]

    @cached_property
    def _plain_means(self) -> np.ndarray:
        count = 1 if self.groups is None else self.groups.max() + 1
        return group_means(self.X, self.sample_weight, self.groups, count).plain


def headline(step: Any) -> str:
    """How many rows, and what is the matter with them."""
    phrase = _PHRASES.get(step.reason, _OTHER_PHRASE)
    if not len(step.rows):
        return f"the weight of {number(step.weight, 3)} rows, spread over many {phrase}"
    return f"{counted(len(step.rows), 'row')} {phrase}"


def heading(headline: str, reason: str, confidence: float, rows: Any, group: str | None) -> str:
    """A step on one line."""
    whose = "" if group is None else f"in group {shortened(group)!r}, "
    is_sure = math.isnan(confidence) or reason == "non-finite"
    sure = "" if is_sure else f", confidence {confidence:.2f}"
    return f"{whose}{headline}{sure}" + (f": {row_list(rows)}" if len(rows) else "")


def columns_and_distance(step: Any, names: Sequence[str]) -> list[str]:
    """What can be said of a step without the table."""
    columns = [names[j] for j in step.columns if len(names) > 1]
    told = [f"mostly in {some(columns, _COLUMNS_TOLD)}"] * bool(columns) + _distance(step)
    return ["; ".join(told)] * bool(told)


def costliest(weights: Sequence[float], most: int) -> tuple[list[int], list[int]]:
    """The positions of the steps that are worth telling, in their order, and of the others."""
    order = sorted(range(len(weights)), key=lambda k: -weights[k])
    return sorted(order[:most]), order[most:]


def _distance(step: Any) -> list[str]:
    whose = "it" if len(step.rows) == 1 else "their mean"
    return [f"{whose} is {step.distance:.4g} away"] * math.isfinite(step.distance)


def shortened(name: str, longest: int = _LONGEST_NAME) -> str:
    """Long names tend to differ at one end, so the middle goes."""
    half = longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}...{name[2 - half :]}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def row_list(rows: Sequence[int] | np.ndarray) -> str:
    """Ascending row numbers, with each run as "100 to 199", since faults come in runs."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1)[:_RUNS_TOLD] + 1)
    told = ", ".join(map(_run, runs[:_RUNS_TOLD]))
    more = sum(map(len, runs[_RUNS_TOLD:]))
    return f"{'row' if len(rows) == 1 else 'rows'} {told}" + f" and {more} more" * (more > 0)


def _run(rows: np.ndarray) -> str:
    return f"{rows[0]} to {rows[-1]}" if len(rows) > 2 else ", ".join(map(str, rows))


def some(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most} more" * (len(items) > most)


def largest(amounts: np.ndarray) -> np.ndarray:
    """The positions of the positive amounts, the largest first."""
    return np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts > 0)]


def _sides(below: np.ndarray, above: np.ndarray, digits: int) -> str:
    def told(values: np.ndarray) -> Iterator[str]:
        if len(values := np.unique(values)) > _VALUES_TOLD:
            yield _span(values[0], values[-1], digits)
        else:
            yield from (number(value, digits) for value in values)

    return " or ".join(dict.fromkeys([*told(below), *told(above)]))


def _span(low: float, high: float, digits: int) -> str:
    return " to ".join(dict.fromkeys(number(end, digits) for end in (low, high)))


def digits_for(low: float, high: float) -> int:
    """Enough to tell apart the values of a narrow column far from zero, such as latitudes."""
    with np.errstate(all="ignore"):
        offset = np.log10(max(abs(low), abs(high)) / (high - low))
    return int(np.clip(np.nan_to_num(offset, posinf=3) + _DIGITS, _DIGITS, 15))


def number(value: float, digits: int) -> str:
    """A code such as -999999 keeps all its digits."""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0:.{digits}g}"
