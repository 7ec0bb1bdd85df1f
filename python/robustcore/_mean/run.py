"""One mean from end to end: its input read, the core called, and its warnings given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np

from robustcore._common.checks import Floats, refuse_together
from robustcore._common.threads import threads_for
from robustcore._common.warn import warn
from robustcore._input import sparse
from robustcore._input.chunks import Chunks
from robustcore._input.door import Input, read
from robustcore._input.evidence import require_aligned, sample_weights, trusted_rows
from robustcore._input.groupbys import Opener, from_polars_query, opener_for
from robustcore._input.groups import Groups
from robustcore._input.reducers import one_sample_a_row
from robustcore._input.table import (
    Axis,
    Table,
    as_table,
    column_list,
    non_finite_error,
    row_axes,
    warn_non_finite,
)
from robustcore._mean import core

_ADVICE = "; cells=True leaves out the cells alone"
# Past this share of the rows, dropping them for a few cells each is worth a second thought.
_MANY_ROWS = 0.05
_DEFAULTS = core.Options()
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(slots=True)
class Found:
    """What the core found, and in what."""

    mean: Any
    fields: dict[str, Any]
    given: Input
    axis: Axis
    weights: Floats | None


def is_ready(X: Any) -> TypeGuard[np.ndarray]:
    """Whether the core can read `X` as it is, and its mean needs no shaping."""
    return (
        type(X) is np.ndarray
        and X.dtype in (_DOUBLE, _SINGLE)
        and 0 < X.ndim < 3
        and X.size > 0
        and X.flags.aligned
    )


def default_mean(X: np.ndarray) -> Any:
    """`run` for an array that `is_ready` and no options. A loop of small calls pays for little."""
    rows = X if X.ndim == 2 else X[:, None]
    non_finite, fields = answer = core.call(rows, _DEFAULTS, threads_for(X.size, None))
    if non_finite or fields is None or len(fields) > 1:
        return _finished(answer, Input(X, as_table(X), rows), 0, None, _DEFAULTS).mean
    mean = fields["mean"] if X.itemsize == 8 else fields["mean"].astype(_SINGLE)
    return mean if X.ndim == 2 else mean[0]


def run(
    X: Any, axis: Axis, sample_weight: Any, reference: Any, by: Any, options: core.Options
) -> Found:
    opener = None if type(X) is np.ndarray else opener_for(X)
    _refuse_clashes(opener, axis, sample_weight is not None, reference is not None, by, options)
    given = read(X, axis, by, opener, options.cells, options.n_threads)
    table, weights, trusted = given.table, None, None
    if sample_weight is not None:
        require_aligned(sample_weight, given.X, axis, "sample_weight")
        weights = sample_weights(sample_weight, table)
    if reference is not None:
        trusted = trusted_rows(reference, table, axis, options.cells)
    if options.progress:
        with _progress_bar(table.n * table.d) as show:
            answer = _answer(given, options, weights, trusted, show)
    else:
        answer = _answer(given, options, weights, trusted, None)
    return _finished(answer, given, axis, weights, options)


def mean_of_each(
    X: Any, axis: Axis, sample_weight: Any, reference: Any, by: Any, options: core.Options
) -> Any:
    """For an array that `holds_samples`."""
    samples, shape = one_sample_a_row(X, axis)
    (count, size), each = samples.shape, replace(options, keepdims=False)
    if sample_weight is reference is by is None:
        labels = np.repeat(np.arange(count), size)
        means = run(samples.ravel(), 0, None, None, labels, each).mean
    else:
        means = np.array([run(x, 0, sample_weight, reference, by, each).mean for x in samples])
    means = means.reshape(shape + means.shape[1:])
    return np.expand_dims(means, row_axes(axis, X.ndim)) if options.keepdims else means


def _refuse_clashes(
    opener: Opener | None, axis: Axis, weighted: bool, trusted: bool, by: Any, options: core.Options
) -> None:
    if opener is not None:
        refuse_together(by is not None, "by", "a group-by as X")
        refuse_together(row_axes(axis, 2) != (0,), f"axis={axis}", "a group-by as X")
    if opener is from_polars_query:
        query = "a lazy, filtered or windowed group-by, which does not say where its rows stood"
        advice = "; group a collected frame by plain keys"
        refuse_together(options.certify, "fit_mean", query + advice)
        refuse_together(weighted, "sample_weight", query + advice)
    if opener is not None or by is not None:
        refuse_together(trusted, "reference", "by or a group-by")
        refuse_together(options.keepdims, "keepdims=True", "by or a group-by")
    if options.method != "auto":
        refuse_together(weighted, "sample_weight", f"method={options.method!r}")
        refuse_together(trusted, "reference", f"method={options.method!r}")


def _answer(
    given: Input,
    options: core.Options,
    weights: Floats | None,
    trusted: Floats | None,
    show: Callable[[int], None] | None,
) -> core.Answer:
    table, rows, groups = given.table, given.rows, given.groups
    if groups is not None and isinstance(rows, Chunks):
        from robustcore._mean.on_workers import fit_groups

        return fit_groups(given.rows, options, weights, groups, show)
    threads = threads_for(table.n * table.d, options.n_threads)
    numbered = None if groups is None else (groups.of_rows, len(groups))
    return core.call(rows, options, threads, weights, trusted, numbered, show)


def _finished(
    answer: core.Answer, given: Input, axis: Axis, weights: Floats | None, options: core.Options
) -> Found:
    """The core's answer as an error, or as warnings and a mean in the caller's shape and type."""
    (non_finite, fields), table, groups = answer, given.table, given.groups
    if fields is None or (non_finite and not options.omit):
        raise _refusal(table, given.rows, weights, options.omit)
    if non_finite:
        many = non_finite > _MANY_ROWS * table.n and type(given.rows) is np.ndarray
        warn_non_finite(non_finite, table.n, _ADVICE if many else "")
    if fields.pop("reference_disagrees", False):
        warn("reference disagrees with X as a whole: check that both come from the same source")
    if fields.pop("eps_is_refuted", False):
        warn(f"eps={options.eps} is too small: more of the rows are plainly wrong")
    if options.cells or groups is not None:
        _warn_of_missing_means(fields["mean"], table, groups, options.cells)
    if groups is not None:
        mean = groups.result(fields["mean"], table)
    else:
        kept_axes = row_axes(axis, table.cells.ndim) if options.keepdims else None
        mean = table.result(fields["mean"], kept_axes)
    return Found(mean, fields, given, axis, weights)


def _refusal(table: Table, rows: Any, weights: Floats | None, omit: bool) -> ValueError:
    if isinstance(rows, tuple):
        return non_finite_error(table, *sparse.non_finite(table), weights, omit=omit)
    spoilt_rows, counts = (rows if isinstance(rows, Chunks) else table).non_finite()
    return non_finite_error(table, spoilt_rows, counts, weights, _ADVICE, omit)


def _warn_of_missing_means(means: Floats, table: Table, groups: Groups | None, cells: bool) -> None:
    missing = np.isnan(means).reshape(-1, table.d)
    if groups is not None and missing.any():
        # A category without rows has no mean in pandas either.
        missing &= groups.sizes()[:, None] > 0
    if not missing.any():
        return
    where = ""
    if groups is not None:
        spoilt = missing.any(axis=1)
        first = groups.label(int(spoilt.argmax()))
        where = f" in {np.count_nonzero(spoilt)} of {len(missing)} groups (first in {first})"
    if cells:
        columns = column_list(table, np.flatnonzero(missing.any(axis=0)))
        warn(f"the mean is NaN{where} for columns with no value: {columns}")
    else:
        warn(f"the mean is NaN{where}: no weight, or half of it in rows that hold NaN{_ADVICE}")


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
