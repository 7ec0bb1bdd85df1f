"""Which rows go. One fit judges both sides, and never sees which row came from which."""

from typing import NamedTuple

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
    #: Whether any row went for NaN or infinity.
    non_finite: bool
    #: Whether the pooled fit took rows or cells that their own side holds to be ordinary.
    disputed: bool


def judged(sides: Sides, alignment: Alignment) -> Verdict:
    """The sides are pooled as they stand, unless they are so far apart that this sways the fit."""
    verdict = None if alignment.apart else _pooled_verdict(sides, alignment.move())
    if verdict is None or verdict.disputed:
        a, b = (side.own_fit["mean"][sides.columns] for side in sides)
        verdict = _pooled_verdict(sides, alignment.move((a, b)))
    if verdict.disputed and verdict.left_out is None and not sides.options.cells:
        # A side in which most rows hold a wild cell keeps those rows, but without the cells.
        sides.options.cells = any(side.own_cells is not None for side in sides)
        if sides.options.cells:
            return judged(sides, alignment)
    for side in sides if verdict.non_finite else ():
        if count := side.non_finite:
            warn(
                f"left out {count} of {side.n} rows of {side.name}, which hold NaN, infinity or a "
                "masked cell"
            )
    return verdict


def _pooled_verdict(sides: Sides, move: tuple[Floats, Floats]) -> Verdict:
    non_finite, fields = fitted(sides.pooled(*move), sides.options)
    for side in sides if non_finite or fields is None else ():
        side.refuse_non_finite()
    if fields is None:
        raise ValueError("A and B are too far apart for their difference to be a finite number")
    weights, left_out = fields["weights"], fields.get("cells")
    disputed = _give_back_rows(sides, weights, bool(non_finite))
    if left_out is not None:
        disputed |= _give_back_cells(sides, left_out)
    return Verdict(weights, left_out, bool(non_finite), disputed)


def _give_back_rows(sides: Sides, weights: Floats, non_finite: bool) -> bool:
    """Undo a loss that fell on one side, if that side's own fit keeps enough to explain it."""
    lost = {side.name: weights[side.span] < 0.5 for side in sides}
    counts = {s.name: int(lost[s.name].sum()) - (non_finite and s.non_finite) for s in sides}
    if (loser := _loser(sides, *counts.values())) is None:
        return False
    counts[loser.name] = int(np.sum(lost[loser.name] & (loser.own_fit["weights"] >= 0.5)))
    if _loser(sides, *counts.values()) is not loser:
        return False
    for side in sides:
        if counts[side.name]:
            np.copyto(weights[side.span], side.own_fit["weights"], where=lost[side.name])
    return True


def _give_back_cells(sides: Sides, left_out: np.ndarray) -> bool:
    """The same for the cells that were left out of each column."""
    counts, disputed = np.array([left_out[side.span].sum(axis=0) for side in sides]), False
    for j in np.flatnonzero(counts.any(axis=0)):
        if (loser := _loser(sides, *counts[:, j])) is None:
            continue
        lost, own = left_out[loser.span, j], loser.own_cells
        # What the side's own fit takes with its whole row is no more ordinary.
        agreed = lost & ((loser.own_fit["weights"] < 0.5) | (False if own is None else own[:, j]))
        if 2 * agreed.sum() < lost.sum():
            lost[:], disputed = agreed, True
    return disputed


def _loser(sides: Sides, of_a: int, of_b: int) -> Side | None:
    """The side that lost more than chance explains, or half of what it has."""
    a, b = sides
    loser, lost = (a, of_a) if of_a * b.n > of_b * a.n else (b, of_b)
    if 2 * lost >= loser.n or (lost and fisher_pvalue(of_a, a.n, of_b, b.n) < _ONE_SIDED):
        return loser
    return None
