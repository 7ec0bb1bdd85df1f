"""A fit as a terminal and a notebook show it: the verdict, its reasons, and the means."""

import html
import math
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.files import aligned, printable
from robustcore._input.libraries import is_dask, is_dask_frame, is_pandas, is_sparse
from robustcore._mean.account import (
    NOT_CONVERGED,
    columns_and_distance,
    costliest,
    counted,
    heading,
    headline,
    largest,
    number,
    some,
)
from robustcore._mean.fitted import ColumnNames, Fitted, group_name, means_of, sizes_of

_STEPS_SHOWN = 6
_COLUMNS_SHOWN = 10
_GROUPS_SHOWN = 12
_COLUMNS_BESIDE_GROUPS = 3
_DIGITS = 6
# Printing must stay a matter of seconds.
_MOST_CELLS_READ = 1 << 27

#: A sentence, and those that stand under it.
Remark = tuple[str, list[str]]


@dataclass(frozen=True)
class Printed:
    """Plain text throughout, which `text` and `markup` each escape in their own way."""

    title: str
    remarks: list[Remark]
    #: The first row is the header.
    table: list[list[str]]
    footnotes: list[str]

    def text(self) -> str:
        lines = [line for top, under in self.remarks for line in (top, *(f"  {u}" for u in under))]
        body = [*map(printable, lines), "", aligned(self.table), *map(printable, self.footnotes)]
        return f"{self.title}\n" + textwrap.indent("\n".join(body).lstrip("\n"), "  ")

    def markup(self) -> str:
        remarks = (
            _element("li", _safe(top) + "".join(f"<br>&emsp;{_safe(line)}" for line in under))
            for top, under in self.remarks
        )
        header, *rows = self.table
        table = _element("thead", _row(header, "th"))
        table += _element("tbody", "".join(_row(row, "td") for row in rows))
        parts = [
            _element("strong", _safe(self.title)),
            _element("ul", "".join(remarks)) * bool(self.remarks),
            _element("table", table),
            _element("small", "<br>".join(map(_safe, self.footnotes))),
        ]
        # Without these classes, a notebook would typeset what stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def printed(fit: Any) -> Printed:
    fitted, unread = _with_table(fit)
    names = ColumnNames(fit) if fitted is None else fitted.names
    remarks = [*_steps(fit, fit.steps, fitted, names), *_cells(fit, fitted, names)]
    if fit.groups is not None:
        remarks += _without_mean(fit)
    for top, under in _steps(fit, fit.doubts, fitted, names):
        remarks.append((f"doubted, but kept: {top}", under))
    if not fit.converged:
        remarks.append((NOT_CONVERGED, []))
    table, abridged = (_means if fit.groups is None else _group_means)(fit, fitted, names)
    where = "" if fit.groups is None else f" in {counted(len(fit.mean), 'group')}"
    title = (
        f"MeanFit: removed {np.count_nonzero(fit.outliers)} of {counted(len(fit.weights), 'row')}"
        f"{where} ({fit.removed_fraction:.1%} of the weight)"
    )
    footnotes = [abridged, *_on_rows(fit), unread, f"top eigenvalue: {fit.top_eigenvalue:.4g}"]
    return Printed(title, remarks, table, list(filter(None, footnotes)))


def _with_table(fit: Any) -> tuple[Fitted | None, str]:
    """The fit with its table, or else why that is not read."""
    lead = "no values or plain means:"
    if fit._input is None:
        return None, f"{lead} a pickled or copied fit holds no rows; see table(X)"
    X = fit._input[0]
    cells = X.nnz if is_sparse(X) else len(fit.weights) * means_of(fit).shape[1]
    if is_dask(X) or is_dask_frame(X) or cells > _MOST_CELLS_READ:
        return None, f"{lead} printing does not read a Dask or very large table; see table()"
    with suppress(ValueError, TypeError):
        return Fitted(fit), ""
    return None, f"{lead} X has changed since it was fitted"


def _steps(fit: Any, steps: tuple, fitted: Fitted | None, names: Any) -> Iterator[Remark]:
    shown, rest = costliest([step.weight for step in steps], _STEPS_SHOWN)
    for step in (steps[k] for k in shown):
        is_grouped = fit.groups is not None and len(step.rows)
        group = group_name(fit.group_labels, fit.groups[step.rows[0]]) if is_grouped else None
        top = heading(headline(step), step.reason, step.confidence, step.rows, group)
        yield top, fitted.account.details(step) if fitted else columns_and_distance(step, names)
    if rest:
        lost = sum(steps[k].weight for k in rest)
        yield f"and {counted(len(rest), 'more step')}, of {number(lost, 3)} rows in all", []


def _cells(fit: Any, fitted: Fitted | None, names: Any) -> Iterator[Remark]:
    if (counts := fit.cell_counts) is None:
        return
    top = f"cells left out: {counts.sum()} ({counts.mean() / len(fit.weights):.1%})"
    if fitted is not None:
        yield top, fitted.account.of_cells()
    else:
        told = [f"{names[j]} ({counts[j]})" for j in largest(counts)]
        yield top, [f"in {some(told, _COLUMNS_SHOWN)}"] * bool(told)


def _without_mean(fit: Any) -> Iterator[Remark]:
    """No step lists the rows of such a group."""
    spoilt = np.flatnonzero(np.isnan(means_of(fit)).all(axis=1) & (sizes_of(fit)[0] > 0))
    if told := [repr(group_name(fit.group_labels, k)) for k in spoilt.tolist()]:
        top = f"no mean for {counted(len(told), 'group')}: {some(told, _COLUMNS_BESIDE_GROUPS)}"
        yield top, ["there is no weight, or half of it is in rows with a missing value"]


def _means(fit: Any, fitted: Fitted | None, names: Any) -> tuple[list[list[str]], str]:
    values = _values(fit, fitted)
    columns, which = _chosen_columns(fitted, len(names), _COLUMNS_SHOWN)
    rows = [[names[j], *(_mean(v[0, j]) for v in values.values())] for j in columns]
    return [["", *values], *rows], which and f"shown: {which}"


def _group_means(fit: Any, fitted: Fitted | None, names: Any) -> tuple[list[list[str]], str]:
    values, (sizes, lost) = _values(fit, fitted), sizes_of(fit)
    columns, which = _chosen_columns(fitted, len(names), _COLUMNS_BESIDE_GROUPS)
    groups = np.sort(np.argsort(-lost, kind="stable")[:_GROUPS_SHOWN])
    header = ["group", "rows", "removed"]
    for j in columns:
        header += [names[j] if len(names) > 1 else "mean", *list(values)[1:]]
    rows = [
        [group_name(fit.group_labels, k), str(sizes[k]), str(lost[k])]
        + [_mean(v[k, j]) for j in columns for v in values.values()]
        for k in groups
    ]
    most = f"the {len(groups)} of {len(sizes)} groups that lost most rows"
    told = " and ".join(filter(None, [most * (len(groups) < len(sizes)), which]))
    return [header, *rows], told and f"shown: {told}"


def _values(fit: Any, fitted: Fitted | None) -> dict[str, np.ndarray]:
    if fitted is None:
        return {"mean": means_of(fit)}
    return {"mean": fitted.means, "plain mean": fitted.plain_means}


def _chosen_columns(fitted: Fitted | None, d: int, most: int) -> tuple[Any, str]:
    if d <= most:
        return range(d), ""
    if fitted is None or not fitted.moved.any():
        return range(most), f"the first {most} of {d} columns"
    order = np.argsort(-fitted.moved.max(axis=0), kind="stable")
    return order[:most].tolist(), f"the {most} of {d} columns that moved most"


def _on_rows(fit: Any) -> Iterator[str]:
    if fit.groups is not None and (loose := int(np.count_nonzero(fit.groups < 0))):
        yield f"in no group: {counted(loose, 'row')}"
    X = fit._input and fit._input[0]
    if (fit.steps or fit.doubts) and is_pandas(X) and not _counts_up(X.index):
        yield "rows are numbered by position, as for iloc"


def _counts_up(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _mean(value: float) -> str:
    return number(float(value), _DIGITS) if math.isfinite(value) else str(value)


def _row(cells: list[str], tag: str) -> str:
    first = f'<th style="text-align: left">{_safe(cells[0])}</th>'
    return _element("tr", first + "".join(_element(tag, _safe(cell)) for cell in cells[1:]))


def _element(tag: str, inner: str) -> str:
    return f"<{tag}>{inner}</{tag}>"


def _safe(text: str) -> str:
    return html.escape(printable(text))
