"""The report of `robustcore mean` for a reader: the verdict, its reasons, and then the means."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from robustcore._common.files import aligned, printable
from robustcore._mean.account import NOT_CONVERGED, costliest, counted, heading, row_list
from robustcore.cli._names import distinct, listed, shortened

Report = dict[str, Any]

_STEPS_SHOWN = 10
_FILES_SHOWN = 3
# A longer table would push the verdict off the screen.
_MOST_IN_VIEW = 25


def lines(report: Report, weighted: bool, brief: bool) -> Iterator[str]:
    """With `brief`, a long table of means gives way to the columns that moved most."""
    yield from map(printable, _verdict(report, weighted))
    yield ""
    if "groups" in report:
        yield aligned(_group_table(report))
    elif len(report["mean"]) <= _MOST_IN_VIEW:
        yield aligned(_table(report, list(report["mean"]), "column"))
    else:
        if report["outliers"] or any(report.get("cell_counts", {}).values()):
            yield aligned(_table(report, report["moved_most"], "moved most")) + "\n"
        if brief:
            yield f"For all {len(report['mean'])} means, send the output to a file or pass --json"
        else:
            yield aligned(_table(report, list(report["mean"]), "column"))


def remarks(report: Report) -> Iterator[str]:
    """What the reader decided."""
    if skipped := report["skipped_columns"]:
        yield f"Skipped columns: {listed(skipped, most=len(skipped))}"
    yield from (f"Note: {note}" for note in report["notes"])


def _verdict(report: Report, weighted: bool) -> Iterator[str]:
    files, removed, share = report["files"], len(report["outliers"]), report["removed_fraction"]
    where = f" in {len(files)} files" * (len(files) > 1)
    yield f"Removed {removed} of {report['n_rows']} rows{where} ({share:.1%} of the weight)"
    yield from _steps(report["steps"], files)
    if counts := report.get("cell_counts"):
        yield f"Cells left out: {sum(counts.values())}"
        yield from (f"  {detail}" for detail in report["cell_details"])
    if report["doubts"]:
        yield "Stood out, but were kept"
        yield from _steps(report["doubts"], files)
    if not report["converged"]:
        yield NOT_CONVERGED
    yield from remarks(report)
    proof = report["certificate"]
    target = "weighted" if weighted or proof["sigma"] is None else "plain"
    whole = "the weight is" if weighted else "the rows are"
    whose = "in each group " if "groups" in report else ""
    yield (
        f"Certificate: top eigenvalue {proof['top_eigenvalue']:.4g}. If {whose}at most "
        f"{100 * proof['eps']:g}% of {whole} corrupted,"
    )
    yield f"  the mean is within {proof['error_bound']:.4g} of the clean rows' {target} mean"


def _steps(steps: list[Report], files: list[Report]) -> Iterator[str]:
    """The steps that cost most, in their order."""
    shown, others = costliest([step["weight"] for step in steps], _STEPS_SHOWN)
    for step in (steps[k] for k in shown):
        told = step["headline"], step["reason"], step["confidence"], step["rows"]
        yield f"  {heading(*told, step.get('group'))}"
        places = _places(np.array(step["rows"]), files) if len(files) > 1 else ()
        yield from (f"    {detail}" for detail in (*step["details"], *places))
    if rest := Counter(steps[k]["reason"] for k in others):
        yield "  and more steps: " + ", ".join(f"{k} {reason}" for reason, k in rest.items())


def _places(rows: np.ndarray, files: list[Report]) -> Iterator[str]:
    """The files that hold most of `rows`, with the rows' numbers within each."""
    owners = np.searchsorted([file["first_row"] for file in files], rows, "right") - 1
    holders = Counter(owners.tolist()).most_common()
    for k, count in holders[:_FILES_SHOWN]:
        name, size = files[k]["file"], files[k]["n_rows"]
        own = row_list(rows[owners == k] - files[k]["first_row"])
        yield f"all of {name}" if count == size else f"{count} of the {size} in {name}: its {own}"
    if others := holders[_FILES_SHOWN:]:
        yield f"{sum(count for _, count in others)} in {counted(len(others), 'other file')}"


def _table(report: Report, names: list[str], title: str) -> Iterator[list[str]]:
    yield [title, "mean", "plain mean", "standard error", _interval_title(report)]
    for name, shown in zip(names, distinct(map(shortened, names)), strict=True):
        means = (f"{report[key][name]:.8g}" for key in ("mean", "plain_mean"))
        error = report["standard_error"][name]
        yield [shown, *means, f"{error:.3g}", _interval(report["interval"][name], error)]


def _interval_title(report: Report) -> str:
    return f"{100 * report['confidence']:g}% interval"


def _interval(ends: list[float], error: float) -> str:
    """Down to the second digit of the standard error."""
    if not 0 < error < math.inf:
        return f"{ends[0]:.8g}"
    sizes = (math.floor(math.log10(min(max(abs(end), error), 1e308))) for end in ends)
    digits = (max(size - math.floor(math.log10(error)) + 2, min(size + 1, 8)) for size in sizes)
    return " to ".join(f"{end:.{count}g}" for end, count in zip(ends, digits, strict=True))


def _group_table(report: Report) -> Iterator[list[str]]:
    """A group whose plain mean differs has it on the line below."""
    groups = report["groups"]
    yield [
        "group",
        "rows",
        "removed",
        *distinct(map(shortened, next(iter(report["mean"].values())))),
    ]
    for label, shown in zip(groups, distinct(shortened(k or '""') for k in groups), strict=True):
        mean, plain = ([*report[key][label].values()] for key in ("mean", "plain_mean"))
        yield [shown, *map(str, groups[label].values()), *(f"{v:.8g}" for v in mean)]
        bars = (report[key][label].values() for key in ("interval", "standard_error"))
        yield [f"  {_interval_title(report)}", "", "", *map(_interval, *bars)]
        if groups[label]["n_outliers"] or not np.allclose(mean, plain, 1e-6, 0, equal_nan=True):
            yield ["  plain mean", "", "", *(f"{v:.8g}" for v in plain)]
