"""A grid of text as a part: which of its rows are data, and which of its columns are numbers."""

from collections.abc import Iterator
from functools import cached_property
from typing import NoReturn

import numpy as np

from robustcore.cli._names import distinct
from robustcore.cli._read.arrow import blanked, pa, pc
from robustcore.cli._read.cells import Cells, Kind
from robustcore.cli._read.header import split_header
from robustcore.cli._read.part import EMPTY, ROW_LABELS, Part, row_slices
from robustcore.cli._read.totals import without_totals
from robustcore.cli._read.typed import typed


class TextPart(Part):
    def __init__(
        self, path: str, cells: Cells, has_header: bool | None, lenient: bool, notes: list[str]
    ) -> None:
        self.cells, self._lenient = cells, lenient
        #: The rows of data, by position in the grid.
        header, self.rows = split_header(cells, has_header, notes)
        kinds = cells.kinds[self.rows]
        written = [" ".join(name.split()) for name in header or [""] * kinds.shape[1]]
        if cells.delimiter and len(kinds):
            self._refuse_long_rows(written if header else None)
        #: The columns in the grid. Spare delimiters make some that nobody meant.
        self.columns = np.flatnonzero(kinds.any(axis=0) | [bool(name) for name in written])
        # The name made up for a column must not take that of another.
        taken = set(written)
        names = [
            written[j] or (f"unnamed {j}" if str(j) in taken else str(j)) for j in self.columns
        ]
        unfit = _unfit(kinds[:, self.columns])
        # pandas and R write the rows' labels first, under no name.
        if header and not written[0] and 0 in self.columns:
            unfit.setdefault(0, ROW_LABELS)
        super().__init__(path, distinct(names), len(self.rows), unfit)
        self.header = header and [header[j] for j in self.columns]
        self.notes, self.dialect = notes, (cells.delimiter, cells.decimal_comma)
        if cells.delimiter:
            self.advice = ". If cells are split wrongly, pass --delimiter"

    def use(self, columns: dict[int, int | None]) -> None:
        super().use(columns)
        if lists := [self.names[j] for j, length in columns.items() if length is not None]:
            raise ValueError(f"column {lists[0]!r} holds lists in another file, but not here")
        used = self.columns[list(columns)].tolist()
        self._trim_margins(used)
        self.rows = without_totals(self.cells, self.rows, used, self.notes)
        self.n_rows = len(self.rows)
        if not self.n_rows:
            raise ValueError("the table has no rows but totals")
        if (ambiguous := self.cells.ambiguous[self.rows[:, None], used]).any():
            problem = "has an unclear decimal mark; pass --decimal point or --decimal comma"
            self._refuse(ambiguous, problem)
        if (words := self.cells.kinds[self.rows[:, None], used] > Kind.NUMBER).any():
            if not self._lenient:
                problem = (
                    f"is not a number ({words.sum()} such in all). Correct it, --exclude the "
                    "column, or take it as missing with --missing or --lenient"
                )
                self._refuse(words, problem)
            self.notes.append(f"cells that are not numbers, taken as missing: {words.sum()}")

    def peek(self, j: int) -> np.ndarray:
        return self.cells.values[self.rows, self.columns[j]]

    def numbers(self) -> Iterator[np.ndarray]:
        used = self.columns[list(self.used)]
        for span in row_slices(self.n_rows, len(used)):
            yield self.cells.values[self.rows[span, None], used]

    def texts(self, j: int) -> Iterator[str]:
        column = self.cells.raw_column(self.columns[j], self.rows)
        return iter(pc.utf8_trim_whitespace(column).to_pylist())

    def tables(self, blanks: np.ndarray | None) -> Iterator[pa.Table]:
        return blanked([self._typed], self.used, blanks)

    def spelt(self, blanks: np.ndarray | None) -> Iterator[pa.Table]:
        columns = [self.cells.raw_column(j, self.rows) for j in self.columns.tolist()]
        return blanked([pa.table(columns, self.names)], self.used, blanks)

    @cached_property
    def _typed(self) -> pa.Table:
        places = enumerate(self.columns.tolist())
        columns = [typed(self.cells, self.rows, place, j in self.used) for j, place in places]
        return pa.table(columns, self.names)

    def _trim_margins(self, columns: list[int]) -> None:
        """Leave out a row of units under the header, and footnotes under the data."""
        kinds = self.cells.kinds[self.rows]
        has_words = (kinds[:, columns] == Kind.WORD).any(axis=1)
        is_data = ((kinds[:, columns] != Kind.BLANK) & (kinds[:, columns] != Kind.WORD)).any(axis=1)
        # In a single column, a word at either end may as well be a spoilt value.
        if len(columns) == 1 or not is_data.any():
            is_data[:] = True
        # A footnote fills one cell. With more, or with an id, it is a row that has no values.
        has_more = (np.count_nonzero(kinds, axis=1) > 1) | (kinds == Kind.NUMBER).any(axis=1)
        is_data |= has_more & ~has_words
        first, top = int(not is_data[0] and has_words[0]), self.cells.row(self.rows[0])
        # A dash says that a column has no unit.
        is_unit = (kinds[0] == Kind.WORD) | np.isin(top, ("", "-"))
        named = len(columns) > 1 and has_words[0] and is_unit[columns].all()
        if is_data[1:].any() and (named or set(top) <= {"", "-"}):
            first = 1
        end = len(is_data) - int(is_data[::-1].argmax())
        if first:
            self.notes.append(f"line {self._line(0)} holds no numbers, and was ignored")
        if end < len(is_data):
            self.notes.append(f"rows below the last number, ignored: {len(is_data) - end}")
        self.rows = self.rows[first:end]

    def _refuse_long_rows(self, header: list[str] | None) -> None:
        """A cell too many has pushed its neighbours into the wrong columns."""
        filled = self.cells.kinds[self.rows] != Kind.BLANK
        usual = header or (filled.mean(axis=0) >= 0.5).tolist()
        width = max((j + 1 for j, present in enumerate(usual) if present), default=0)
        long = filled[:, width:].any(axis=1)
        if long.any():
            raise ValueError(
                f"line {self._line(long.argmax())} has more cells than the {width} of "
                f"{'the header' if header else 'most rows'}, when split at "
                f"{self.cells.delimiter!r}. Correct it, or pass --delimiter or --skip"
            )

    def _refuse(self, at_fault: np.ndarray, problem: str) -> NoReturn:
        k, position = divmod(int(at_fault.argmax()), len(self.used))
        j = list(self.used)[position]
        cell = self.cells.row(self.rows[k])[self.columns[j]][:60]
        raise ValueError(f"line {self._line(k)}, column {self.names[j]!r}: {cell!r} {problem}")

    def _line(self, k: int | np.integer) -> int:
        return self.cells.lines[self.rows[k]]


def _unfit(kinds: np.ndarray) -> dict[int, str]:
    numbers = ((kinds == Kind.NUMBER) | (kinds == Kind.ORNATE)).sum(axis=0)
    words = (kinds == Kind.WORD).sum(axis=0)
    unfit = {}
    for j, (some, others) in enumerate(zip(numbers, words, strict=True)):
        if others > some:
            unfit[j] = f"text, with {some} numbers among {others} words" if some else "text"
        elif not some:
            unfit[j] = EMPTY
    return unfit
