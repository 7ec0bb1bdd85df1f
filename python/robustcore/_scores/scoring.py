"""A fit's row scores: a stage of its own, which runs when they are first asked for."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.arrays import real_array
from robustcore._input.evidence import matched_by_name
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import Axis
from robustcore._scores.company import FEWEST_ROWS
from robustcore._scores.rows import rows_of
from robustcore._scores.rule import FENCE, Rule, combined
from robustcore._stored import Stored


class Scoring(Stored):
    """Holds the table until the scores are read, and from then on only them and their rule."""

    def __init__(
        self,
        X: Any,
        axis: Axis,
        weights: Floats,
        groups: Sequence[np.ndarray],
        sample_weight: Floats | None,
        seed: int,
        threads: int,
        holes: bool = False,
        mended: np.ndarray | None = None,
    ) -> None:
        """`mended` marks rows that the fit has drawn toward the centre, whose length is no sign."""
        rows = rows_of(X, axis)
        rows.hold(threads)
        self.labels: tuple | None = None
        self.axis, self.row_shape, self.threads = axis, rows.row_shape, threads
        self._waiting: tuple | None = rows, weights, groups, sample_weight, seed, holes, mended
        self._found: tuple[Rule, Floats] | None = None

    @property
    def rule(self) -> Rule:
        return self._results()[0]

    @property
    def scores(self) -> Floats:
        scores = self._results()[1]
        scores.flags.writeable = False
        return scores

    def settle(self) -> None:
        """Work out the scores, if the table is still as it was fitted, and let go of it."""
        if (waiting := self._waiting) is not None:
            if not waiting[0].has_changed(self.threads):
                self._found = _learn(self.threads, *waiting)
            self._waiting = None

    def _state(self) -> dict[str, Any]:
        self.settle()
        return vars(self)

    def _results(self) -> tuple[Rule, Floats]:
        self.settle()
        if self._found is None:
            raise ValueError(
                "X has changed since it was fitted, and the scores of a large table are worked "
                "out on first use; read fit.scores before you write to X"
            )
        return self._found


def kept_rows(weights: Floats, sample_weight: Floats | None) -> Floats:
    """The `sample_weight` of each row that was kept, and zero for the others."""
    given = np.ones(len(weights)) if sample_weight is None else sample_weight
    # The heaviest rows always count as kept, even if every row lost weight.
    return given * (weights >= min(0.5, weights.max(where=given > 0, initial=0)))


def _learn(
    threads: int,
    rows: Any,
    weights: Floats,
    steps: Sequence[np.ndarray],
    sample_weight: Floats | None,
    seed: int,
    holes: bool,
    mended: np.ndarray | None,
) -> tuple[Rule, Floats]:
    kept = kept_rows(weights, sample_weight)
    removed = (kept == 0) & (True if sample_weight is None else sample_weight > 0)
    rule = Rule(rows, kept, _removed_groups(removed, steps), seed, threads, holes)
    if mended is None:
        scores = rows.map(rule.scores, threads)
    else:
        parts = rows.map(rule.parts, threads)
        parts[mended, 1] = -np.inf
        scores = combined(parts)
    if removed.any():
        lowest = max(np.nextafter(scores[kept > 0].max(), np.inf), FENCE)
        scores[removed] = _raised(scores[removed], lowest)
    return rule, scores


def score_new_rows(scoring: Scoring | None, X: Any) -> Floats:
    """The rule's score for each row of `X`, which is laid out as the fitted table was."""
    if scoring is None:
        raise ValueError(
            "this fit holds no scoring rule, as it was stored by an earlier release; "
            "call fit_mean again"
        )
    if scoring.labels is not None:
        X = matched_columns(X, scoring.labels, scoring.axis)
    if not (is_sparse(X) or is_dask(X)):
        X = real_array(X, "X")
    lone_row = bool(scoring.row_shape) and X.shape == scoring.row_shape
    rows = None if lone_row else rows_of(X, scoring.axis)
    if rows is None or rows.row_shape != scoring.row_shape:
        raise ValueError(
            f"X must hold rows of shape {scoring.row_shape} along axis {scoring.axis}, as the "
            f"fitted table did, but has shape {X.shape}"
            + ("; pass a table of one row" if lone_row else "")
        )
    return rows.map(scoring.rule.scores, scoring.threads)


def _removed_groups(removed: np.ndarray, steps: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each step's removed rows, and then all of them, since soft weights fall over many steps."""
    groups = [own for rows in steps if len(own := rows[removed[rows]]) >= FEWEST_ROWS]
    others = removed.copy()
    for rows in groups:
        others[rows] = False
    # If only a few rows are in no step, the difference of the groups' means would give them away.
    if np.count_nonzero(others) >= FEWEST_ROWS:
        groups.append(np.flatnonzero(removed))
    elif len(groups) > 1:
        groups.append(np.flatnonzero(removed & ~others))
    return groups


def _raised(scores: Floats, lowest: float) -> Floats:
    """`scores`, moved up together if need be, so that none is under `lowest`."""
    least = scores.min()
    return scores if least >= lowest else scores - least + lowest


def matched_columns(X: Any, labels: tuple, axis: Axis) -> Any:
    try:
        return matched_by_name(X, labels, axis)
    except ValueError as error:
        raise ValueError(
            f"X must have the fitted table's columns, each once: {reprlib.repr(list(labels))}"
        ) from error
