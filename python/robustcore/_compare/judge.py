"""Which rows go. One fit judges both sides, and never sees which row came from which."""

from typing import Any, NamedTuple

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.warn import warn
from robustcore._compare.align import Alignment
from robustcore._compare.sides import Side, Sides, fitted
from robustcore._compare.significance import fisher_pvalue

# Losses that are this unlikely to be so one-sided by chance are put to the side that bore them.
_ONE_SIDED = 0.01


class Verdict(NamedTuple):
    """On the pooled rows."""

    weights: Floats
    left_out: np.ndarray | None
    non_finite: np.ndarray
    #: Whether the pooled fit took rows or cells that their own side holds to be ordinary.
    disputed: bool


def judged(sides: Sides, alignment: Alignment) -> Verdict:
    """The sides are pooled as they stand, unless they are so far apart that this sways the fit."""
    verdict = None if alignment.apart else _pooled_verdict(sides, alignment.move())
    if verdict is None or verdict.disputed:
        a, b = (side.own_mean()[sides.columns] for side in sides)
        verdict = _pooled_verdict(sides, alignment.move((a, b)))
    for side in sides:
        if count := np.count_nonzero(verdict.non_finite[side.span]):
            warn(
                f"left out {count} of {side.n} rows of {side.name}, which hold NaN, infinity or a "
                "masked cell"
            )
    return verdict


def _pooled_verdict(sides: Sides, move: tuple[Floats, Floats]) -> Verdict:
    fields = fitted(sides.pooled(*move), sides.options)
    if fields is None:
        for side in sides:
            side.refuse_non_finite(side.n)
        raise ValueError("A and B are too far apart for their difference to be a finite number")
    weights, left_out = fields["weights"], fields.get("cells")
    non_finite = np.zeros(len(weights), bool)
    for reason, rows, *_ in fields["steps"]:
        non_finite[rows] |= reason == "non-finite"
    for side in sides:
        side.refuse_non_finite(int(non_finite[side.span].sum()))
    disputed = _give_back_rows(sides, fields, non_finite)
    if left_out is not None:
        disputed |= _give_back_cells(sides, left_out)
    return Verdict(weights, left_out, non_finite, disputed)


def _give_back_rows(sides: Sides, fields: dict[str, Any], non_finite: np.ndarray) -> bool:
    """Undo each step that fell on one side, if that side's own fit keeps most of those rows."""
    weights, disputed = fields["weights"], False
    # The last group is what the others leave, as many small steps may add up.
    groups = [rows for _, rows, *_ in fields["steps"]] + [np.flatnonzero(weights < 0.5)]
    is_open = ~non_finite
    for rows in (group[is_open[group]] for group in groups):
        parts = {side.name: _within(rows, side) for side in sides}
        if (loser := _loser(sides, len(parts["A"]), len(parts["B"]))) is None:
            continue
        is_open[rows] = False
        if loser.own_fit["weights"][parts[loser.name]].mean() > 0.5:
            disputed = True
            for side in sides:
                if len(own := parts[side.name]):
                    weights[side.span][own] = side.own_fit["weights"][own]
    return disputed


def _give_back_cells(sides: Sides, left_out: np.ndarray) -> bool:
    """The same for the cells that were left out of each column."""
    counts, disputed = np.array([left_out[side.span].sum(axis=0) for side in sides]), False
    for j in np.flatnonzero(counts.any(axis=0)):
        if (loser := _loser(sides, *counts[:, j])) is None:
            continue
        lost, own = left_out[loser.span, j], loser.own_fit.get("cells")
        # What the side's own fit takes with its whole row is no more ordinary.
        agreed = lost & ((loser.own_fit["weights"] < 0.5) | (False if own is None else own[:, j]))
        if 2 * agreed.sum() < lost.sum():
            lost[:], disputed = agreed, True
    return disputed


def _within(rows: np.ndarray, side: Side) -> np.ndarray:
    return rows[(side.span.start <= rows) & (rows < side.span.stop)] - side.span.start


def _loser(sides: Sides, of_a: int, of_b: int) -> Side | None:
    """The side that lost more than chance explains, or half of what it has."""
    a, b = sides
    loser, lost = (a, of_a) if of_a * b.n > of_b * a.n else (b, of_b)
    if 2 * lost >= loser.n or (lost and fisher_pvalue(of_a, a.n, of_b, b.n) < _ONE_SIDED):
        return loser
    return None
