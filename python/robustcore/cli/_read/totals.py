"""Find the rows of totals and subtotals among the rows of data."""

import re

import numpy as np

from robustcore.cli._read.cells import Cells, Kind

_LABEL = (
    r"\b((sub|sous)[- ]?)?(totals?|totale|totaal)\b"
    r"|\b(sum|somme|suma|\w*summe|(ins)?gesamt|(gesamt|teil)?ergebnis)\b"
)
# Nothing else is called this. "Total" alone may be a company or a product.
_SURE_LABEL = re.compile(r"(sub[- ]?|grand )totals?:?", re.IGNORECASE)
_LIKELY_LABEL = re.compile(r"(.* )?totals?:?", re.IGNORECASE)
_ROUNDING = 0.005
# A total spans the whole table, or no more than this many lesser totals.
_MOST_SPANNED = 50
# The closing total and the summaries below it, such as means, take no more rows than this.
_CLOSING_WITHIN = 6
_MOST_NAMED = 5


def without_totals(
    cells: Cells, rows: np.ndarray, columns: list[int], notes: list[str]
) -> np.ndarray:
    labels = cells.words_like(_LABEL, rows)
    values = cells.values[rows[:, None], columns]
    with np.errstate(all="ignore"):
        found = _confirmed(values, labels) if labels else []
        closing = _closing(cells, rows, values, labels, found)
    if closing is not None:
        found = sorted({*found, closing})
    for k in found[:_MOST_NAMED]:
        called = f"is called {labels[k]!r}" if k in labels else "holds sums"
        notes.append(f"line {cells.lines[rows[k]]} {called}, and was left out as a total")
    if len(found) > _MOST_NAMED:
        notes.append(f"further totals, left out: {len(found) - _MOST_NAMED}")
    end = len(rows) if closing is None else closing + 1
    if end < len(rows):
        notes.append(f"rows below the totals, ignored: {len(rows) - end}")
    for k in sorted(labels.keys() - found):
        if k < end and _LIKELY_LABEL.fullmatch(labels[k]):
            line = cells.lines[rows[k]]
            notes.append(f"line {line} is called {labels[k]!r}, but sums no rows, and counts")
            break
    return np.delete(rows[:end], found)


def _confirmed(values: np.ndarray, labels: dict[int, str]) -> list[int]:
    """The labelled rows that are totals.

    One row may equal a sum by chance. So the rows of a label are judged together, and so are those
    whose labels occur once: half must sum a run, and not only runs of one row.
    """
    places = np.array(list(labels))
    names, name_of, uses = np.unique([*labels.values()], return_inverse=True, return_counts=True)
    repeats, lengths = uses[name_of] > 1, _longest_run_summed(values, places)
    family = np.where(repeats, name_of + 1, 0)
    are_totals = 2 * np.bincount(family, lengths > 0) >= np.bincount(family)
    are_totals &= np.bincount(family, lengths > 1) > 0
    is_sure = np.array([bool(_SURE_LABEL.fullmatch(name)) for name in names])
    return places[(are_totals[family] & (repeats | (lengths > 0))) | is_sure[name_of]].tolist()


def _longest_run_summed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How many rows each of these sums, from itself to another of them or to an end; or 0."""
    stated = values[places]
    given = np.isfinite(stated) & (stated != 0)
    is_data = np.ones(len(values), bool)
    is_data[places] = False
    counted = np.isfinite(values) & is_data[:, None]
    bounds = np.r_[0, places, len(values)]
    sums, counts = (
        np.cumsum(np.insert(terms, 0, 0, axis=0), axis=0)[bounds]
        for terms in (np.where(counted, values, 0), counted)
    )
    own, found = np.arange(1, len(places) + 1), np.zeros(len(places), np.intp)
    for reach in (*range(1, min(len(places), _MOST_SPANNED) + 1), len(bounds)):
        for sign in (-1, 1):
            other = np.clip(own + sign * reach, 0, len(bounds) - 1)
            total, size = sign * (sums[other] - sums[own]), sign * (counts[other] - counts[own])
            is_sum = given & (np.abs(total / stated - 1) < _ROUNDING)
            # Columns such as prices hold a mean in place of a sum.
            fits = is_sum | (given & (np.abs(total / size / stated - 1) < _ROUNDING))
            is_total = is_sum.any(axis=1) & (2 * fits.sum(axis=1) >= given.sum(axis=1))
            found = np.maximum(found, is_total * size.max(axis=1))
    return found


def _closing(
    cells: Cells, rows: np.ndarray, values: np.ndarray, labels: dict[int, str], found: list[int]
) -> int | None:
    """The row near the end that sums all rows of data above it, and so ends the table."""
    for k in range(max(len(rows) - _CLOSING_WITHIN, 2, *found[-1:]), len(rows)):
        given = np.isfinite(values[k])
        n_sums = np.count_nonzero(values[k, given])
        if not n_sums or Kind.WORD not in cells.kinds[rows[k]]:
            continue
        above = np.delete(values[:k, given], [i for i in found if i < k], axis=0)
        errors = np.abs(np.nansum(above, axis=0) / values[k, given] - 1)
        if k in labels:
            if (errors < _ROUNDING).any() and "sub" not in labels[k].lower():
                return k
        # Without such a label, a single sum, or one among the rows, could be chance.
        elif k == len(rows) - 1 and n_sums > 1 and len(above) > 2 and not (errors > 1e-9).any():
            return k
    return None
