"""What became of each row, with the colour that it has in every picture of a fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robustcore._mean import MeanFit, Step
from robustcore.plot._style import AMBER, BLUE, GREY, RED, literal, shortened

# Markers differ too, for print and for colour-blind readers.
_STEP_STYLES = ((RED, "X"), ("#009E73", "^"), ("#CC79A7", "D"), ("#000000", "v"), ("#8C510A", "P"))
_WORDS = {
    "far": "far",
    "separated": "apart",
    "tight": "too alike",
    "overlapping": "at the edge",
    "spectral": "by the filter",
}
_COLUMNS_NAMED = 2


class Kind(NamedTuple):
    name: str
    mask: np.ndarray
    colour: str
    marker: str
    is_removed: bool = True

    @property
    def label(self) -> str:
        return f"{self.name} ({np.count_nonzero(self.mask):,})"

    def among(self, mask: np.ndarray) -> "Kind":
        return self._replace(mask=self.mask & mask)


def kinds_of(fit: MeanFit, names: Sequence[str]) -> list[Kind]:
    """Each row that had weight and a group is of one kind. Those that were kept come first."""
    present = np.ones(len(fit.weights), bool) if fit.groups is None else fit.groups >= 0
    if fit.sample_weight is not None:
        present &= fit.sample_weight > 0
    removed = fit.outliers
    doubted = _mask(fit.doubts, len(present)) & ~removed
    missing = _mask([step for step in fit.steps if step.reason == "non-finite"], len(present))
    kinds = [
        Kind("kept", ~removed & ~doubted, BLUE, "o", is_removed=False),
        Kind("doubted, but kept", doubted, AMBER, "s", is_removed=False),
        *_of_steps(fit, names, removed & ~missing),
        Kind("removed, with a missing value", missing, GREY, "p"),
    ]
    return among(kinds, present)


def among(kinds: list[Kind], mask: np.ndarray) -> list[Kind]:
    """The kinds that have rows in `mask`, with only those."""
    return [own for kind in kinds if (own := kind.among(mask)).mask.any()]


def _of_steps(fit: MeanFit, names: Sequence[str], removed: np.ndarray) -> list[Kind]:
    """The filter's rounds are one kind, and so are the like steps of different groups."""
    merged: dict[object, list[Step]] = {}
    for k, step in enumerate(fit.steps):
        alike = step.reason == "spectral" or fit.groups is not None
        if removed[step.rows].any():
            merged.setdefault(step.reason if alike else k, []).append(step)
    largest = sorted(merged.values(), key=lambda steps: -sum(len(step.rows) for step in steps))
    left, kinds = removed.copy(), []
    shown = len(_STEP_STYLES) - (len(largest) > len(_STEP_STYLES))
    for steps, style in zip(largest[:shown], _STEP_STYLES, strict=False):
        kinds.append(Kind(_name(steps, names), _mask(steps, len(left)) & left, *style))
        left &= ~kinds[-1].mask
    # The filter can take a row's weight so slowly that no one step lists it.
    rest = "removed, in other steps" if kinds else "removed"
    style = _STEP_STYLES[len(kinds)] if len(kinds) < len(_STEP_STYLES) else (GREY, "*")
    return [*kinds, Kind(rest, left, *style)]


def _name(steps: list[Step], names: Sequence[str]) -> str:
    columns = dict.fromkeys(j for step in steps for j in step.columns.tolist())
    name = f"removed, {_WORDS.get(steps[0].reason, steps[0].reason)}"
    if len(names) == 1 or not 0 < len(columns) <= _COLUMNS_NAMED:
        return name
    return literal(f"{name} in {' and '.join(shortened(names[j]) for j in columns)}")


def _mask(steps: Sequence[Step], n: int) -> np.ndarray:
    mask = np.zeros(n, bool)
    for step in steps:
        mask[step.rows] = True
    return mask
