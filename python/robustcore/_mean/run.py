"""One call of the core: its options checked, its input laid out, and its warnings given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore import _robustcore
from robustcore._common.checks import Floats, choice, flag, integer, number
from robustcore._common.threads import thread_count
from robustcore._common.warn import warn
from robustcore._input import sparse
from robustcore._input.chunks import Chunks, StreamedChunks
from robustcore._input.evidence import require_aligned, sample_weights, trusted_rows
from robustcore._input.groups import Groups, from_groupby, from_labels, is_groupby
from robustcore._input.libraries import is_dask, is_sparse
from robustcore._input.table import (
    Axis,
    Table,
    as_table,
    column_list,
    non_finite_error,
    row_axes,
    warn_non_finite,
)

_ADVICE = "; cells=True leaves out the cells alone"
# Past this share of the rows, dropping them for a few cells each is worth a second thought.
_MANY_ROWS = 0.05
# Below this many cells threads cannot help, and counting the cores would be a cost of its own.
_FEW_CELLS = 1 << 10


@dataclass(slots=True)
class Found:
    """What the core found, and in what."""

    mean: Any
    fields: dict[str, Any]
    X: Any
    axis: Axis
    table: Table
    weights: Floats | None
    groups: Groups | None


class Run:
    """The options of `robust_mean` that do not depend on the table."""

    def __init__(
        self,
        eps: float | None,
        sigma: float | None,
        cells: bool,
        keepdims: bool,
        method: str,
        nan_policy: str,
        seed: int,
        n_threads: int | None,
        progress: bool,
    ) -> None:
        self.eps = None if eps is None else number(eps, "eps", 0, 0.5, "[)")
        self.sigma = None if sigma is None else number(sigma, "sigma", 0, ends="()")
        self.cells, self.keepdims = flag(cells, "cells"), flag(keepdims, "keepdims")
        self.method = choice(method, "method", ("auto", "filter", "que"))
        if method != "auto" and eps is sigma is None:
            raise ValueError(
                f"method={method!r} needs eps, sigma or both; method='auto' needs neither"
            )
        self.omit = choice(nan_policy, "nan_policy", ("omit", "raise")) == "omit"
        self.seed = integer(seed, "seed", 0, 2**64 - 1)
        self.n_threads = None if n_threads is None else thread_count(n_threads)
        self.progress = progress

    def on(
        self, X: Any, axis: Axis, sample_weight: Any, reference: Any, by: Any, certify: bool
    ) -> Found:
        groups = None
        if type(X) is not np.ndarray and is_groupby(X):
            _refuse(by is not None, "by", "a group-by as X")
            _refuse(row_axes(axis, 2) != (0,), f"axis={axis}", "a group-by as X")
            X, groups = from_groupby(X)
        grouped = by is not None or groups is not None
        if grouped:
            _refuse(reference is not None, "reference", "by or a group-by")
            _refuse(self.keepdims, "keepdims=True", "by or a group-by")
        if self.method != "auto":
            _refuse(sample_weight is not None, "sample_weight", f"method={self.method!r}")
            _refuse(reference is not None, "reference", f"method={self.method!r}")
        if type(X) is not np.ndarray:
            require_aligned(sample_weight, X, axis, "sample_weight")
            require_aligned(by, X, axis, "by")

        table, rows = self._rows(X, axis, grouped)
        weights = None if sample_weight is None else sample_weights(sample_weight, table)
        trusted = None if reference is None else trusted_rows(reference, table, axis, self.cells)
        groups = groups if by is None else from_labels(by, table)
        arguments = (
            *(rows, self.method, self.eps, self.sigma, self.seed, certify, self.omit, self.cells),
            weights,
            trusted,
            None if groups is None else (groups.of_rows, len(groups.labels)),
            self.threads(table),
        )
        if self.progress:
            with _progress_bar(table.n * table.d) as report:
                non_finite, fields = _robustcore.fit_mean(*arguments, report)
        else:
            non_finite, fields = _robustcore.fit_mean(*arguments, None)

        if fields is None or (non_finite and not self.omit):
            raise _refusal(table, rows, weights, self.omit)
        if non_finite:
            many = non_finite > _MANY_ROWS * table.n and type(rows) is np.ndarray
            warn_non_finite(non_finite, table.n, _ADVICE if many else "")
        if fields.pop("reference_disagrees", False):
            warn("reference disagrees with X as a whole: check that both come from the same source")
        if self.cells or grouped:
            _warn_of_missing_means(fields["mean"], table, groups, self.cells)
        if groups is not None:
            mean = groups.result(fields["mean"], table, X)
        else:
            mean = table.result(fields["mean"])
            mean = _with_row_axes(mean, table, axis) if self.keepdims else mean
        return Found(mean, fields, X, axis, table, weights, groups)

    def threads(self, table: Table) -> int:
        return self.n_threads or (1 if table.n * table.d < _FEW_CELLS else thread_count(None))

    def _rows(self, X: Any, axis: Axis, grouped: bool) -> tuple[Table, Any]:
        """The table, and the form in which the core reads it."""
        if type(X) is not np.ndarray:
            if is_dask(X):
                from robustcore._input.dask import DaskChunks

                _refuse(self.cells, "cells=True", "a Dask array; pass X.compute()")
                _refuse(grouped, "by", "a Dask array; pass X.compute()")
                chunks = DaskChunks(X, axis, self.n_threads or 1)
                return chunks.table, chunks
            if is_sparse(X) and X.ndim > 1:
                _refuse(self.cells, "cells=True", "sparse X; pass X.toarray()")
                table = sparse.sparse_table(X, axis)
                return table, sparse.core_rows(table)
            # One sparse column is no larger, when dense, than its rows' weights.
            X = X.toarray() if is_sparse(X) else X
        table = as_table(X, axis, packed=True)
        if self.cells or grouped:
            return table, table.view()
        table = table.flattest()
        if table.must_stream():
            return table, StreamedChunks(table, self.threads(table))
        return table, table.view()


def _refuse(clash: bool, one: str, other: str) -> None:
    if clash:
        raise ValueError(f"{one} does not work with {other}")


def _refusal(table: Table, rows: Any, weights: Floats | None, omit: bool) -> ValueError:
    if isinstance(rows, tuple):
        return non_finite_error(table, *sparse.non_finite(table), weights, omit=omit)
    spoilt_rows, counts = (rows if isinstance(rows, Chunks) else table).non_finite()
    return non_finite_error(table, spoilt_rows, counts, weights, _ADVICE, omit)


def _warn_of_missing_means(means: Floats, table: Table, groups: Groups | None, cells: bool) -> None:
    missing = np.isnan(means).reshape(-1, table.d)
    if groups is not None:
        # A category without rows has no mean in pandas either.
        missing &= np.bincount(groups.of_rows + 1, minlength=len(missing) + 1)[1:, None] > 0
    if not missing.any():
        return
    where = ""
    if groups is not None:
        spoilt = missing.any(axis=1)
        first = groups.labels[spoilt.argmax()]
        where = f" in {np.count_nonzero(spoilt)} of {len(missing)} groups (first in {first})"
    if cells:
        columns = column_list(table, np.flatnonzero(missing.any(axis=0)))
        warn(f"the mean is NaN{where} for columns with no value: {columns}")
    else:
        warn(f"the mean is NaN{where}: no weight, or half of it in rows that hold NaN{_ADVICE}")


def _with_row_axes(mean: Any, table: Table, axis: Axis) -> Any:
    axes = row_axes(axis, table.cells.ndim)
    if table.gives_series:
        return mean.to_frame().T if axes == (0,) else mean.to_frame()
    return np.expand_dims(mean, axes)


@contextmanager
def _progress_bar(cells: int) -> Iterator[Callable[[int], None]]:
    """One bar that fills once per pass, since the data decides how many passes there will be."""
    from tqdm.auto import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=cells, desc="robustcore, pass 1", bar_format=layout) as bar:

        def report(cells_done: int) -> None:
            passes, bar.n = divmod(cells_done, cells)
            bar.set_description_str(f"robustcore, pass {passes + 1}")

        yield report
        bar.n = cells
