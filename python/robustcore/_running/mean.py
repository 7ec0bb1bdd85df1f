"""The public face of a stream."""

import copy
import math
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import number
from robustcore._common.warn import warn
from robustcore._input.evidence import trusted_rows
from robustcore._input.form import Form
from robustcore._input.frames import same_columns
from robustcore._input.table import Table, as_table
from robustcore._running.blocks import DEVIATION, MEAN
from robustcore._running.sift import whole
from robustcore._running.state import restored, state_of
from robustcore._running.stream import Stream
from robustcore._stored import State, Stored, archive


class RunningMean(Stored):
    """The mean of the clean rows of a stream, in bounded memory.

    Each batch is judged against the past, so a wholly bad batch goes. The past itself is put to
    the vote as more arrives, so a bad start is outvoted.

    Parameters
    ----------
    half_life : float, optional
        The number of rows, at least 1, after which a row has half of its weight. The mean then
        follows a change that outlasts it, and ignores a shorter glitch. By default all rows weigh
        alike.
    reference : array_like, optional
        Five or more rows that you trust. They judge from the first row on, and are not averaged
        in. Without `half_life` they are never outvoted; with it they age as a full past would.

    Examples
    --------
    >>> rng, running = np.random.default_rng(0), RunningMean()
    >>> for shift in (0, 0, 0, 40, 0):
    ...     print(running.update(rng.normal(5 + shift, 1, (100, 3))).sum(), end=" ")
    0 0 0 100 0
    >>> running.mean.round(), running.standard_error.round(2), running.count
    (array([5., 5., 5.]), array([0.05, 0.05, 0.05]), 400)
    """

    def __init__(self, half_life: float | None = None, reference: ArrayLike | None = None) -> None:
        self._half_life = None if half_life is None else number(half_life, "half_life", 1)
        self._stream: Stream | None = None
        self._form: Form | None = None
        if reference is not None:
            table = _as_batch(reference, "reference")
            rows = trusted_rows(table.cells, table, 0, holes=False)
            self._form, self._stream = Form.of(table), Stream.empty(table.d, self._half_life)
            self._stream.ledger.enter(replace(whole(rows), trusted=True))

    @property
    def half_life(self) -> float | None:
        return self._half_life

    @property
    def mean(self) -> Any:
        """Shaped and labelled as `robust_mean` of a batch would be. NaN until a row counts."""
        total = None if self._stream is None else self._stream.total()
        return self._result(None if total is None else total.cells[MEAN])

    @property
    def standard_error(self) -> Any:
        """The sampling noise of `mean`, if rows are independent. NaN until two rows count."""
        total = None if self._stream is None else self._stream.total()
        if total is None or total.size <= 1 + 1e-9:
            return self._result(None)
        return self._result(total.cells[DEVIATION] / math.sqrt(total.size - 1))

    @property
    def count(self) -> int:
        """The number of rows that count toward `mean`, however little they weigh by now."""
        return 0 if self._stream is None else self._stream.count()

    @property
    def seen(self) -> int:
        """The number of rows so far, with those that were left out."""
        return 0 if self._stream is None else self._stream.seen

    @property
    def changes(self) -> tuple[int, ...]:
        """The value of `seen` at each of the last 100 times that the past was outvoted."""
        return () if self._stream is None else self._stream.changes

    def update(self, rows: ArrayLike) -> NDArray[np.bool_]:
        """Take in a batch. It warns if this outvotes the past.

        Parameters
        ----------
        rows : array_like of shape (n, d)
            One or more rows, with the columns of the earlier ones. Frames are matched by name.

        Returns
        -------
        ndarray of bool, of shape (n,)
            True for the rows that were left out, such as those with NaN. It is the verdict so far:
            later rows can overturn it, in `mean` but not in this mask.
        """
        form = self._form
        if form is not None and form.names is not None and type(rows) is not np.ndarray:
            labels = form.table().labels
            rows = rows if labels is None else same_columns(rows, labels, "rows", "the stream")
        table = _as_batch(rows, "rows")
        if form is None or self._stream is None:
            self._form, self._stream = Form.of(table), Stream.empty(table.d, self._half_life)
        elif table.row_shape != form.shape:
            raise ValueError(
                f"rows must have the shape {form.shape} of the stream's, but have {table.row_shape}"
            )
        elif (form.names is None and table.names) or form.dtype != "float64":
            self._form = _common(form, Form.of(table))
        before = self._stream.changes
        left_out = self._stream.update(table.matrix())
        if self._stream.changes is not before:
            warn(
                f"the running mean changed its mind after {self.seen} rows: newer rows have "
                "outvoted earlier ones, which no longer count"
            )
        return left_out

    def merge(self, other: "RunningMean") -> Self:
        """A new running mean of both streams, in which their batches vote. Neither is changed.

        Both must have the same columns and `half_life`, and are taken to end at the same moment.
        """
        if not isinstance(other, RunningMean):
            raise TypeError(f"other must be a RunningMean, not {type(other).__name__}")
        if other.half_life != self.half_life:
            raise ValueError(f"other has half_life {other.half_life}, not {self.half_life}")
        merged, taken = copy.copy(self), copy.copy(other)
        if taken._stream is None or taken._form is None:
            return merged
        if merged._stream is None or merged._form is None:
            merged._stream, merged._form = taken._stream, taken._form
            return merged
        if (order := _column_order(merged._form, taken._form)) is not None:
            taken._stream = restored(state_of(taken._stream, taken._form, order), self.half_life)[0]
        merged._form = _common(merged._form, taken._form)
        merged._stream.absorb(taken._stream)
        return merged

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that is remembered to an ``.npz`` file, whole or not at all."""
        archive.save(self, path, "column")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The running mean that `save` wrote. Nothing is unpickled."""
        return archive.load(cls(), path, "a RunningMean")

    def __repr__(self) -> str:
        parts = [f"{self.count} of {self.seen} rows count"]
        if self.half_life is not None:
            parts.append(f"half-life {self.half_life:g}")
        if self.changes:
            parts.append(f"last changed its mind after {self.changes[-1]} rows")
        return f"<RunningMean: {', '.join(parts)}>"

    def _start_from(self, rows: np.ndarray, weights: np.ndarray) -> None:
        """Take rows that a fit has judged as the past, under the weights that it gave them."""
        table = _as_batch(rows, "rows")
        if self._stream is None:
            self._form, self._stream = Form.of(table), Stream.empty(table.d, self._half_life)
        self._stream.seen += table.n
        self._stream.ledger.enter(whole(table.matrix(), weights))

    def _result(self, values: np.ndarray | None) -> Any:
        if self._form is None:
            return np.float64(np.nan)
        return self._form.result(np.full(self._form.shape, np.nan) if values is None else values)

    def _state(self) -> State:
        if self._stream is None or self._form is None:
            return {"half_life": self._half_life, "form": None}
        return {"half_life": self._half_life, **state_of(self._stream, self._form)}

    def _restore(self, state: State) -> None:
        RunningMean.__init__(self, state["half_life"])
        if state["form"] is not None:
            self._stream, self._form = restored(state, self._half_life)


def _as_batch(rows: Any, name: str) -> Table:
    table = as_table(rows, 0, name)
    if table.cells.ndim < 2:
        raise ValueError(
            f"{name} must be 2-D, but has shape {table.cells.shape}: reshape it to (1, -1) if it "
            "is one row, or to (-1, 1) if it is one column"
        )
    return table


def _common(form: Form, other: Form) -> Form:
    """With the first names that came, and the wider type."""
    dtype = np.result_type(form.dtype, other.dtype).name
    return replace(form, dtype=dtype, names=form.names or other.names)


def _column_order(form: Form, other: Form) -> np.ndarray | None:
    """Where each of the first stream's columns stands in the other, unless in the same place."""
    if form.shape != other.shape:
        raise ValueError(f"other has rows of shape {other.shape}, not {form.shape}")
    wanted, offered = form.table().labels, other.table().labels
    if wanted is None or offered is None or list(wanted) == list(offered):
        return None
    places = {label: place for place, label in enumerate(offered)}
    if len(places) < len(offered) or places.keys() != set(wanted):
        raise ValueError("other must have the same columns, each once")
    return np.array([places[label] for label in wanted])
