"""Find the header, the rows and the numeric columns in a grid of text."""

import re
from typing import NoReturn

import numpy as np

from robustcore.cli._cells import Cells, Kind
from robustcore.cli._sheet import Request, Sheet, distinct, matches

# Titles and notes above a header take no more rows than this.
_HEADER_WITHIN = 50
# A row of totals and the summaries below it, such as means, take no more rows than this.
_TOTALS_WITHIN = 6
_TOTALS_ROUNDING = 0.005
_SUBTOTAL = re.compile(r"(sub-?|.* )?totals?:?", re.IGNORECASE)
_TOTALS_LABEL = re.compile(r"\b(totals?|sum)\b", re.IGNORECASE)


class Layout:
    """`header` says whether the first row holds names; None leaves that to be found."""

    def __init__(self, cells: Cells, header: bool | None, notes: list[str]) -> None:
        self.cells, self.notes = cells, notes
        #: The rows of data, by position in the grid.
        self.rows = np.flatnonzero((cells.kinds != Kind.BLANK).any(axis=1))
        self.header = self._take_header(header)
        if not len(self.rows):
            raise ValueError("the table has no rows")
        self.kinds = cells.kinds[self.rows]
        written = self.header or [""] * self.kinds.shape[1]
        # The name made up for a column must not take that of another.
        taken = set(written)
        spare = (f"unnamed {j}" if str(j) in taken else str(j) for j in range(len(written)))
        self.names = distinct(name or made for name, made in zip(written, spare, strict=True))

    def sheet(self, request: Request, lenient: bool) -> Sheet:
        if self.cells.delimiter:
            self._refuse_long_rows()
        advice = ". If cells are split wrongly, pass --delimiter" if self.cells.delimiter else ""
        chosen = request.select(self.names, self._unfit(), advice)
        self._trim_margins(chosen.used)
        used = (self.rows[:, None], chosen.used)
        if (ambiguous := self.cells.ambiguous[used]).any():
            problem = "has an unclear decimal mark; pass --decimal point or --decimal comma"
            self._refuse(ambiguous, chosen.used, problem)
        if (words := self.cells.kinds[used] > Kind.NUMBER).any():
            if not lenient:
                problem = (
                    f"is not a number ({words.sum()} such in all). Correct it, --exclude the "
                    "column, or pass --lenient to take it as missing"
                )
                self._refuse(words, chosen.used, problem)
            self.notes.append(f"cells that are not numbers, taken as missing: {words.sum()}")
        blank = (self.kinds == Kind.BLANK).all(axis=0)
        # Spare delimiters at the ends of lines make columns that nobody meant.
        spare = {
            self.names[j] for j in np.flatnonzero(blank) if not (self.header and self.header[j])
        }
        excluded = matches(self.names, request.exclude)
        kept = [j for j in chosen.labels if j in excluded or not blank[j]]
        labels = {self.names[j]: self.cells.column(j, self.rows) for j in kept}
        for k, label in enumerate(next(iter(labels.values()), [])):
            if _SUBTOTAL.fullmatch(label):
                self.notes.append(f"line {self._line(k)} is called {label!r}, but counts as data")
                break
        skipped = {name: why for name, why in chosen.skipped.items() if name not in spare}
        names = [self.names[j] for j in chosen.used]
        return Sheet(names, self.cells.values[used], labels, skipped, self.notes)

    def _take_header(self, stated: bool | None) -> list[str] | None:
        """The names, if there are any. They and all above them cease to be rows."""
        k = self._find_header() if stated is None else 0 if stated else None
        if k is None:
            if stated is None:
                self.notes.append("found no header (if the first row is one, pass --header)")
            return None
        if k:
            self.notes.append(f"rows above the header, ignored: {k}")
        header, self.rows = self.cells.row(self.rows[k]), self.rows[k + 1 :]
        # `numpy.savetxt` puts "# " before its header, and a space splits that off as a name.
        if header[0] == "#" and (self.cells.kinds[self.rows, -1] == Kind.BLANK).all():
            header = [*header[1:], ""] if self.cells.delimiter == " " else header
        return [" ".join(name.split()) for name in header]

    def _find_header(self) -> int | None:
        """The first of the rows that have most words where the rows below have numbers."""
        kinds = self.cells.kinds[self.rows]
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
        plain = [not self.cells.row(i)[0].startswith("#") for i in self.rows[:end]]
        k = max(range(end), key=lambda i: (named[i], filled[i], plain[i]), default=None)
        if k is not None and named[k] > counted[k] and 2 * counted[:k].max(initial=0) <= filled[k]:
            return k
        # A header with no name for the index is narrower than the data, and so comes before `end`.
        candidates = range(max(end - 1, 0), min(end + 1, len(named)))
        return next((i for i in candidates if self._is_numbering(i, numeric)), None)

    def _is_numbering(self, k: int, numeric: np.ndarray) -> bool:
        """Whether row `k` reads 0, 1, 2 and so on, as pandas names columns, unlike those below.

        Other even steps, as of years or wavelengths, are for the user to settle.
        """
        first, *others = self.cells.values[self.rows[k : k + _HEADER_WITHIN]][:, numeric]
        names = self.cells.row(self.rows[k])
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
            line = self._line(k)
            raise ValueError(
                f"line {line} counts up from {first[0]:g}, and could be names or data; pass "
                f"--header{f' --skip {line - 1}' if k else ''} or --no-header"
            )
        return False

    def _unfit(self) -> dict[int, str]:
        numbers = ((self.kinds == Kind.NUMBER) | (self.kinds == Kind.ORNATE)).sum(axis=0)
        words = (self.kinds == Kind.WORD).sum(axis=0)
        unfit = {}
        for j, (some, others) in enumerate(zip(numbers, words, strict=True)):
            if others > some:
                unfit[j] = f"text, with {some} numbers among {others} words" if some else "text"
            elif not some:
                unfit[j] = "empty"
        # pandas and R write the rows' labels first, under no name.
        if self.header and not self.header[0] and numbers[0]:
            unfit.setdefault(0, "row labels")
        return unfit

    def _trim_margins(self, columns: list[int]) -> None:
        """Leave out a row of units under the header, and footnotes and totals under the data."""
        kinds, values = self.kinds[:, columns], self.cells.values[self.rows[:, None], columns]
        is_data = ((kinds != Kind.BLANK) & (kinds != Kind.WORD)).any(axis=1)
        # In a single column, a word at either end may as well be a spoilt value.
        if len(columns) == 1 or not is_data.any():
            is_data[:] = True
        first = int(not is_data[0] and (kinds[0] == Kind.WORD).any())
        if len(is_data) > 1 and set(self.cells.row(self.rows[0])) <= {"", "-"}:
            first = 1
        end = len(is_data) - int(is_data[::-1].argmax())
        if first:
            self.notes.append(f"line {self._line(0)} holds no numbers, and was ignored")
        last = "the last number"
        for k in range(max(end - _TOTALS_WITHIN, first + 2), end):
            if self._is_total(self.rows[k], values[k], values[first:k], k == end - 1):
                self.notes.append(f"line {self._line(k)} holds totals, and was ignored")
                below, end, last = len(is_data) - k - 1, k, "the totals"
                break
        else:
            below = len(is_data) - end
        if below:
            self.notes.append(f"rows below {last}, ignored: {below}")
        self.rows = self.rows[first:end]

    def _is_total(self, i: int, values: np.ndarray, above: np.ndarray, is_last: bool) -> bool:
        """Whether row `i` has a label, and holds the sums of the columns above it."""
        given = np.isfinite(values)
        sums = np.count_nonzero(values[given])
        if not sums or Kind.WORD not in self.cells.kinds[i]:
            return False
        with np.errstate(all="ignore"):
            errors = np.abs(np.nansum(above[:, given], axis=0) / values[given] - 1)
        # A row that is called a total may be rounded, and may hold means in some columns.
        if any(map(_TOTALS_LABEL.search, self.cells.row(i))):
            return bool((errors < _TOTALS_ROUNDING).any())
        # A single sum, or one among the rows, could be chance.
        return bool(is_last and sums > 1 and len(above) > 2 and not (errors > 1e-9).any())

    def _refuse_long_rows(self) -> None:
        """A cell too many has pushed its neighbours into the wrong columns."""
        filled = self.kinds != Kind.BLANK
        usual = self.header or (filled.mean(axis=0) >= 0.5).tolist()
        width = max((j + 1 for j, present in enumerate(usual) if present), default=0)
        long = filled[:, width:].any(axis=1)
        if long.any():
            raise ValueError(
                f"line {self._line(long.argmax())} has more cells than the {width} of "
                f"{'the header' if self.header else 'most rows'}, when split at "
                f"{self.cells.delimiter!r}. Correct it, or pass --delimiter or --skip"
            )

    def _refuse(self, at_fault: np.ndarray, columns: list[int], problem: str) -> NoReturn:
        k, position = divmod(int(at_fault.argmax()), len(columns))
        i, j = self.rows[k], columns[position]
        cell = self.cells.row(i)[j][:60]
        raise ValueError(f"line {self._line(k)}, column {self.names[j]!r}: {cell!r} {problem}")

    def _line(self, k: int | np.integer) -> int:
        return self.cells.lines[self.rows[k]]
