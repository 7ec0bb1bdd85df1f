"""Say what each cell of a grid of text holds. Arrow does the work, on all cells at once."""

from enum import IntEnum

import numpy as np

from robustcore._common.extras import needs_extra
from robustcore.cli._records import Records
from robustcore.cli._sheet import check_width

with needs_extra("cli"):
    import pyarrow as pa
    import pyarrow.compute as pc

_MISSING = r"[-+]?nan|na|#?n/a|<na>|null|none|[-?.\x{2013}\x{2014}]|\\n"
# Digits with nothing but signs, currency, percent and marks around them, such as $1.50 or (12).
_ORNATE = r"[-+(\p{Sc}\pZ]*\d+([.,'\pZ]\d{3}|,\d\d)*([.,]\d+)?[-%)\p{Sc}\pZ]*"
_THOUSANDS = "'\u2019 \u00a0\u2009\u202f"
_BATCH_CELLS = 1 << 16
# Short rows are padded to the longest. The padding may take this many cells more than the file has.
_MOST_PADDING = 1 << 26


class Kind(IntEnum):
    BLANK = 0
    MISSING = 1
    NUMBER = 2
    #: Meant as a number, but not written as one.
    ORNATE = 3
    WORD = 4


class Cells:
    """A grid of text, with `values` and `kinds` of its shape, and each row's line in `lines`.

    `delimiter` is None for a file with numbers of its own, which say nothing of its text's marks.
    """

    def __init__(self, records: Records, delimiter: str | None, decimal: str | None) -> None:
        self.delimiter = delimiter
        self._text, self.lines = _gathered(records)
        self._width = len(self._text) // len(self.lines)
        values, ambiguous = self._read(decimal)
        kinds, unread = np.full(len(values), Kind.NUMBER, np.int8), np.isnan(values)
        others = pc.filter(self._text, unread)
        found = [_is(others, pattern) for pattern in ("", _MISSING, _ORNATE)]
        kinds[unread] = np.select(found, [Kind.BLANK, Kind.MISSING, Kind.ORNATE], Kind.WORD)
        if (kinds == Kind.BLANK).all():
            raise ValueError("the file is empty")
        self.values, self.kinds = values.reshape(-1, self._width), kinds.reshape(-1, self._width)
        #: Where the file's decimal mark is unclear and matters.
        self.ambiguous = ambiguous.reshape(-1, self._width)

    def row(self, i: int) -> list[str]:
        return self._text.slice(i * self._width, self._width).to_pylist()

    def column(self, j: int, rows: np.ndarray) -> list[str]:
        return self._text.take(rows * self._width + j).to_pylist()

    def _read(self, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Values by the mark under which more cells are numbers. In a tie, 1,234 is ambiguous."""
        values = _numbers(self._text, *(",." if decimal == "comma" else ".,"))
        nowhere = np.zeros(len(values), bool)
        if decimal:
            return values, nowhere
        commas = pc.match_substring(self._text, ",").to_numpy(zero_copy_only=False, writable=True)
        commas[commas] = ~np.isnan(_numbers(pc.filter(self._text, commas), ",", "."))
        if self.delimiter is None or not (self.delimiter == ";" or commas.any()):
            return values, commas
        other = _numbers(self._text, ",", ".")
        if gain := np.isnan(values).sum() - np.isnan(other).sum():
            return other if gain > 0 else values, nowhere
        return values, (values != other) & ~np.isnan(values)


def _gathered(records: Records) -> tuple[pa.Array, list[int]]:
    """All cells in one array, row after row, since work by the column is slow on wide tables."""
    batches: list[pa.Array] = []
    lines, batch, held = [], [], 0
    kind = pa.large_list(pa.large_string())
    for line, row in records:
        check_width(len(row))
        lines.append(line)
        batch.append(row)
        # Python's strings take several times the memory of Arrow's, so few are held at a time.
        if (held := held + len(row)) > _BATCH_CELLS:
            batches, batch, held = [*batches, pa.array(batch, kind)], [], 0
    cells = pa.concat_arrays([*batches, pa.array(batch, kind)])
    del batches
    lengths = pc.list_value_length(cells).to_numpy()
    width = int(lengths.max(initial=1))
    if width * len(cells) > 2 * lengths.sum() + _MOST_PADDING:
        raise ValueError(f"line {lines[lengths.argmax()]} has far more cells than most")
    cells = cells.take(np.argsort(lines))
    cells = pc.list_slice(cells, 0, width, return_fixed_size_list=True).flatten().fill_null("")
    return pc.utf8_trim_whitespace(cells), sorted(lines)


def _is(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, f"(?i)^({pattern})$").to_numpy(zero_copy_only=False)


def _numbers(text: pa.Array, point: str, group: str) -> np.ndarray:
    """The value of each cell, or NaN. Thousands may be set off by `group`, spaces or quotes."""
    fraction, values = rf"([{point}]\d*)?", np.full(len(text), np.nan)
    plain = rf"((\d+{fraction}|[{point}]\d+)(e[-+]?\d+)?|inf|infinity)"
    grouped = rf"[1-9]\d{{0,2}}([{group}{_THOUSANDS}]\d{{3}})+{fraction}"
    respelt = dict.fromkeys(group + _THOUSANDS, "") | {"\u2212": "-", point: "."}
    # The common case comes first, so that the other costs nothing where there is none.
    for pattern, spellings in (
        (f"[-+]?{plain}", {} if point == "." else {point: "."}),
        (f"[-+\u2212]?({plain}|{grouped})", respelt),
    ):
        found = _is(text, pattern)
        digits, text = pc.filter(text, found), pc.filter(text, ~found)
        for old, new in spellings.items():
            digits = pc.replace_substring(digits, old, new)
        values[np.flatnonzero(np.isnan(values))[found]] = digits.cast(pa.float64())
    values[np.isnan(values)] = np.select([_is(text, "true"), _is(text, "false")], [1, 0], np.nan)
    return values
