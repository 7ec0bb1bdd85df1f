"""Each client's weight in each round of federated training."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from robustcore._federated.aggregator import RoundReport
from robustcore.plot._style import AMBER, BLUE, RED, axes, literal

MOST_NAMED = 30


def clients(
    reports: Iterable[RoundReport] | Mapping[int, RoundReport], *, ax: Axes | None = None
) -> Axes:
    """Clients against rounds, coloured by weight, and white where a client was absent.

    Those that lost the most come first. One that was often an outlier is named with its commonest
    reason.

    Parameters
    ----------
    reports : iterable of RoundReport, or a mapping from the round's number to one
        From an `Aggregator`, or `RobustFedAvg.reports`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from robustcore import Aggregator
    >>> aggregator, updates = Aggregator(), {"a": 1.0, "b": 2.0, "c": 3.0, "d": 1e9}
    >>> reports = [aggregator(updates, return_report=True)[1] for _ in range(3)]
    >>> clients(reports).get_yticklabels()[0].get_text()
    'd (far)'
    """
    by_round = _by_round(reports)
    first, last = min(by_round), max(by_round)
    names = list(dict.fromkeys(name for report in by_round.values() for name in report.weights))
    rows = {name: k for k, name in enumerate(names)}
    weights = np.full((len(names), last - first + 1), np.nan)
    for number, report in by_round.items():
        weights[[rows[name] for name in report.weights], number - first] = [
            *report.weights.values()
        ]
    order = np.argsort(np.nanmean(weights, axis=1), kind="stable")

    ax = axes(ax)
    image = ax.imshow(
        weights[order],
        cmap=LinearSegmentedColormap.from_list("weight", [RED, AMBER, BLUE]),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(first - 0.5, last + 0.5, len(names) - 0.5, -0.5),
    )
    ax.figure.colorbar(image, ax=ax, label="weight")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="round", ylabel="client")
    if len(names) <= MOST_NAMED:
        labels = [_label(names[k], by_round.values()) for k in order]
        ax.set_yticks(range(len(names)), labels, fontsize="x-small")
    else:
        ax.set(ylabel="clients, from the least weight")
    return ax


def _by_round(reports: Iterable[RoundReport] | Mapping[int, RoundReport]) -> dict[int, RoundReport]:
    if not np.iterable(reports):
        raise TypeError(f"reports must list RoundReports, not be {type(reports).__name__}")
    listed = list(reports.values() if isinstance(reports, Mapping) else reports)
    if not listed:
        raise ValueError("reports is empty")
    for report in listed:
        if not isinstance(report, RoundReport):
            raise TypeError(f"reports must list RoundReports, not {type(report).__name__}")
    numbers = list(reports) if isinstance(reports, Mapping) else [report.round for report in listed]
    if len(set(numbers)) < len(numbers):
        raise ValueError("reports holds a round twice: they must come from one Aggregator")
    return dict(zip(numbers, listed, strict=True))


def _label(name: object, reports: Iterable[RoundReport]) -> str:
    present = [report for report in reports if name in report.weights]
    reasons = [report.reasons[name] for report in present if report.weights[name] < 0.5]
    if len(reasons) < len(present) / 10:
        return literal(name)
    ((reason, _),) = Counter(why.split()[0].rstrip(":") for why in reasons).most_common(1)
    return f"{literal(name)} ({reason})"
