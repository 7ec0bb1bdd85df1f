"""Find the row of names in a grid of text."""

import numpy as np

from robustcore.cli._read.cells import Cells, Kind

# Titles and notes above a header take no more rows than this.
_HEADER_WITHIN = 50
_FEWEST_NUMBERED = 5


def split_header(
    cells: Cells, stated: bool | None, notes: list[str]
) -> tuple[list[str] | None, np.ndarray]:
    """The names as they are written, if there are any, and the rows below that hold anything.

    `stated` says whether the first row holds names; None leaves that to be found.
    """
    rows = np.flatnonzero((cells.kinds != Kind.BLANK).any(axis=1))
    k = _find(cells, rows) if stated is None else 0 if stated else None
    if k is None and stated is None and _names_all_but_row_names(cells, rows):
        k = 0
    if k is None:
        if stated is None:
            notes.append("found no header (if the first row is one, pass --header)")
        return None, rows
    if k:
        notes.append(f"rows above the header, ignored: {k}")
    header, below = cells.raw_row(rows[k]), _without_repeats(cells, rows[k:], notes)
    # `numpy.savetxt` puts "# " before its header, and a space splits that off as a name.
    if cells.delimiter == " " and header[0] == "#" and not cells.kinds[below, -1].any():
        header = [*header[1:], ""]
    elif _names_all_but_row_names(cells, np.r_[rows[k], below]):
        notes.append("the header is one name short, so the first column holds row names")
        header = ["", *header[:-1]]
    return header, below


def _without_repeats(cells: Cells, rows: np.ndarray, notes: list[str]) -> np.ndarray:
    """The rows below the first. Files that were joined end to end repeat their header."""
    header, kinds, below = cells.row(rows[0]), cells.kinds[rows[0]], rows[1:]
    if Kind.WORD not in kinds:
        return below
    alike = below[(cells.kinds[below] == kinds).all(axis=1)]
    if repeats := [i for i in alike if cells.row(i) == header]:
        notes.append(f"repeats of the header, ignored: {len(repeats)}")
    return np.setdiff1d(below, repeats, assume_unique=True)


def _names_all_but_row_names(cells: Cells, rows: np.ndarray) -> bool:
    """Whether the first row lacks a name for the first column, as R's `write.table` leaves it."""
    names, body = cells.kinds[rows[0]], rows[1:]
    if not cells.delimiter or not len(body) or len(names) < 2 or names[-1] != Kind.BLANK:
        return False
    if Kind.BLANK in names[:-1] or Kind.WORD not in names:
        return False
    if Kind.BLANK in cells.kinds[body, 0] or (cells.kinds[body, -1] == Kind.BLANK).mean() >= 0.5:
        return False
    # Row names are distinct, and are words or integers. Other rows are just too long.
    labels = cells.values[body, 0]
    if len(cells.raw_column(0, body).unique()) < len(body) or (labels > np.floor(labels)).any():
        return False
    if cells.delimiter != "," or np.isnan(labels).all():
        return True
    # A decimal comma makes one cell more in each row too, but never beside a decimal point.
    is_counted = len(body) >= _FEWEST_NUMBERED and (labels == np.arange(len(body)) + 1).all()
    return bool(is_counted or (cells.values[body] > np.floor(cells.values[body])).any())


def _find(cells: Cells, rows: np.ndarray) -> int | None:
    """The first of the rows that have most words where the rows below have numbers."""
    kinds = cells.kinds[rows]
    numbers, words = (kinds == Kind.NUMBER) | (kinds == Kind.ORNATE), kinds == Kind.WORD
    below = np.logical_or.accumulate(numbers)
    numeric = numbers.sum(axis=0) > (words & below).sum(axis=0)
    if not numeric.any():
        return 0
    filled = (kinds[:_HEADER_WITHIN] != Kind.BLANK).sum(axis=1)
    named = words[:_HEADER_WITHIN, numeric].sum(axis=1)
    counted = numbers[:_HEADER_WITHIN, numeric].sum(axis=1)
    # A row of data ends the search; a note such as "Year, 2024" is narrower than the table.
    is_data = (counted > named) & (filled >= np.median(filled))
    end = int(is_data.argmax()) if is_data.any() else len(named)
    plain = [not cells.row(i)[0].startswith("#") for i in rows[:end]]
    k = max(range(end), key=lambda i: (named[i], filled[i], plain[i]), default=None)
    if k is not None and named[k] > counted[k] and 2 * counted[:k].max(initial=0) <= filled[k]:
        return k
    # A header with no name for the index is narrower than the data, and so comes before `end`.
    candidates = range(max(end - 1, 0), min(end + 1, len(named)))
    return next((i for i in candidates if _is_numbering(cells, rows, i, numeric)), None)


def _is_numbering(cells: Cells, rows: np.ndarray, k: int, numeric: np.ndarray) -> bool:
    """Whether row `k` reads 0, 1, 2 and so on, as pandas names columns, unlike those below.

    Other even steps, as of years or wavelengths, are for the user to settle.
    """
    first, *others = cells.values[rows[k : k + _HEADER_WITHIN]][:, numeric]
    names = cells.row(rows[k])
    if not others or not all(name.isdigit() for name in np.array(names)[numeric] if name):
        return False
    first = first[int(np.isnan(first[0])) :]
    if len(first) and np.array_equal(first, np.arange(len(first))):
        fractions = len(first) > 1 and (np.array(others) > np.floor(others)).any()
        if fractions or not names[0]:
            return True
    steps = np.diff(first)
    if not len(steps) or (steps != steps[0]).any() or steps[0] < 1:
        return False
    if steps[0] > 1 and len(steps) == 1:
        return False
    if first[0] == 0 or len(first) > 3 or first[0] > 1000:
        line = cells.lines[rows[k]]
        raise ValueError(
            f"line {line} counts up from {first[0]:g}, and could be names or data; pass "
            f"--header{f' --skip {line - 1}' if k else ''} or --no-header"
        )
    return False
