"""Say what each cell of a grid of text holds. Arrow does the work, on all cells at once."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from robustcore.cli._read.arrow import found_in, pa, pc
from robustcore.cli._read.part import check_width

#: Each row's line in the file, and its cells.
Records = Iterator[tuple[int, list[str]]]

_MISSING = (
    r"[-+]?nan|na|#?n/a|<na>|null|none|[-?.\x{2013}\x{2014}]|\\n"
    r"|#(div/0!|value!|ref!|num!|null!|name\?)"
)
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

    def __init__(
        self, records: Records, delimiter: str | None, decimal: str | None, missing: Sequence[str]
    ) -> None:
        self.delimiter = delimiter
        self._text, self.lines = _gathered(records)
        self._width = len(self._text) // len(self.lines)
        text = pc.utf8_trim_whitespace(self._text)
        values, ambiguous, self.decimal_comma = _read(text, delimiter, decimal)
        kinds, unread = np.full(len(values), Kind.NUMBER, np.int8), np.isnan(values)
        others = pc.filter(text, unread)
        no_value = "|".join([_MISSING, *(rf"\Q{word}\E" for word in missing)])
        found = [_is(others, pattern) for pattern in ("", no_value, _ORNATE)]
        kinds[unread] = np.select(found, [Kind.BLANK, Kind.MISSING, Kind.ORNATE], Kind.WORD)
        if (kinds == Kind.BLANK).all():
            raise ValueError("the file is empty")
        self.values, self.kinds = values.reshape(-1, self._width), kinds.reshape(-1, self._width)
        #: Where the file's decimal mark is unclear and matters.
        self.ambiguous = ambiguous.reshape(-1, self._width)

    def row(self, i: int) -> list[str]:
        return [cell.strip() for cell in self.raw_row(i)]

    def raw_row(self, i: int) -> list[str]:
        return self._text.slice(i * self._width, self._width).to_pylist()

    def raw_column(self, j: int, rows: np.ndarray) -> pa.Array:
        return self._text.take(rows * self._width + j)

    def words_like(self, pattern: str, rows: np.ndarray) -> dict[int, str]:
        """For the positions in `rows` at which a word holds `pattern`, that cell."""
        k, j = np.nonzero(self.kinds[rows] == Kind.WORD)
        words = self._text.take(rows[k] * self._width + j)
        found = found_in(words, pattern)
        cells = pc.utf8_trim_whitespace(words.filter(found)).to_pylist()
        return dict(zip(k[found].tolist(), cells, strict=True))


def _read(
    text: pa.Array, delimiter: str | None, decimal: str | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The values, where they are ambiguous, and whether the decimal mark is a comma.

    The mark is that under which more cells are numbers. In a tie, 1,234 is ambiguous.
    """
    values = _numbers(text, *(",." if decimal == "comma" else ".,"))
    nowhere = np.zeros(len(values), bool)
    if decimal:
        return values, nowhere, decimal == "comma"
    commas = pc.match_substring(text, ",").to_numpy(zero_copy_only=False, writable=True)
    commas[commas] = ~np.isnan(_numbers(pc.filter(text, commas), ",", "."))
    if delimiter is None or not (delimiter == ";" or commas.any()):
        return values, commas, False
    other = _numbers(text, ",", ".")
    if gain := np.isnan(values).sum() - np.isnan(other).sum():
        return other if gain > 0 else values, nowhere, bool(gain > 0)
    return values, (values != other) & ~np.isnan(values), False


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
    return cells, sorted(lines)


def _is(text: pa.Array, pattern: str) -> np.ndarray:
    return found_in(text, f"^({pattern})$")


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
