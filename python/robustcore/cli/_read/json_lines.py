"""JSON Lines. Arrow's own reader refuses the NaN that Python writes, and names no line."""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from robustcore.cli._read.arrow import pa, pc
from robustcore.cli._read.cells import Cells, Records
from robustcore.cli._read.codes import Codes
from robustcore.cli._read.text import TextPart
from robustcore.cli._read.typed import typed

# An escaped backslash, a pair of surrogates, or in the group a surrogate on its own.
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_LIST_OF_RECORDS = re.compile(r"\s*\[(.*\{|\s*$)")


class JsonPart(TextPart):
    """The numbers come from a grid of the flattened records, and the rows from the lines."""

    def __init__(
        self, path: str, lines: list[str], options: argparse.Namespace, codes: Codes
    ) -> None:
        grid = records(lines, options.skip, options.decimal)
        cells = Cells(grid, None, options.decimal, codes.words)
        super().__init__(path, cells, True, options.lenient, [])
        self._lines, self.dialect = lines, None
        self._keys = self.header or []

    def lines(self, blanks: np.ndarray | None) -> Iterator[str]:
        """Each row's line, as it came unless it has `blanks`."""
        keys = np.array(self._keys, object)[list(self.used)]
        for k, i in enumerate(self.rows):
            line = self._lines[self.cells.lines[i] - 1].strip()
            if blanks is not None and blanks[k].any():
                record = _without(json.loads(line), "", set(keys[blanks[k]]))
                line = json.dumps(record, ensure_ascii=line.isascii())
            yield line

    def tables(self, blanks: np.ndarray | None) -> Iterator[pa.Table]:
        values = (json.loads(_mended(line)) for line in self.lines(blanks))
        records = [value if isinstance(value, dict) else {"0": value} for value in values]
        keys = dict.fromkeys(key for record in records for key in record)
        used = {self._keys[j] for j in self.used}
        columns = {key: [record.get(key) for record in records] for key in keys}
        yield pa.table({key: self._column(key, c, key in used) for key, c in columns.items()})

    def _column(self, key: str, values: list[Any], is_used: bool) -> pa.Array:
        """Values that have no one type, or none that Parquet can store, become their JSON."""
        with suppress(pa.ArrowException, OverflowError):
            if "struct<>" not in str((column := pa.array(values)).type):
                return column
        if is_used:
            # Numbers with a word such as "NA" among them.
            numbers = typed(self.cells, self.rows, self.columns[self._keys.index(key)], is_used)
            return pc.if_else([value is None for value in values], None, numbers)
        return pa.array([v if isinstance(v, str | None) else json.dumps(v) for v in values])


def records(lines: list[str], skip: int, decimal: str | None) -> Records:
    """A row for each record, and then the row of names, as line 0."""
    number = (lambda digits: digits.replace(".", ",")) if decimal == "comma" else str
    decode = json.JSONDecoder(parse_float=number, parse_int=str).decode
    names: dict[str, None] = {}
    for line, text in enumerate(lines[skip:], skip + 1):
        if _LIST_OF_RECORDS.match(text):
            raise ValueError(f"line {line} holds a list of records; each needs a line of its own")
        try:
            cells = dict(_flat(decode(_mended(text)), "")) if text.strip() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {line} is not JSON ({getattr(error, 'msg', error)})") from error
        names |= dict.fromkeys(cells)
        yield line, [cells.get(name, "null") for name in names if cells]
    yield 0, list(names)


def _mended(line: str) -> str:
    """Text that was cut short may end in half an emoji, which UTF-8 cannot hold."""
    return _ESCAPE.sub(lambda found: r"\ufffd" if found[1] else found[0], line)


def _children(value: dict | list, name: str) -> Iterator[tuple[Any, str]]:
    """Each key or position, with the name of its column."""
    if isinstance(value, dict):
        return ((key, f"{name}.{key}" if name else key) for key in value)
    return ((k, f"{name}[{k}]") for k in range(len(value)))


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in _children(value, name):
            yield from _flat(value[key], inner)
    else:
        yield name or "0", "null" if value is None else str(value)


def _without(value: Any, name: str, gone: set[str]) -> Any:
    if not isinstance(value, dict | list):
        return None if (name or "0") in gone else value
    for key, inner in _children(value, name):
        value[key] = _without(value[key], inner, gone)
    return value
