"""JSON Lines. Arrow's own reader refuses the NaN that Python writes, and names no line."""

import argparse
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from robustcore.cli._read.arrow import pa
from robustcore.cli._read.cells import Cells, Records
from robustcore.cli._read.codes import Codes
from robustcore.cli._read.text import TextPart

# An escaped backslash, a pair of surrogates, or in the group a surrogate on its own.
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class JsonPart(TextPart):
    """The numbers come from a grid of the flattened records, and the rows from the lines."""

    def __init__(
        self, path: str, lines: list[str], options: argparse.Namespace, codes: Codes
    ) -> None:
        records = _records(lines, options.skip, options.decimal)
        cells = Cells(records, None, options.decimal, codes.words)
        super().__init__(path, cells, True, options.lenient, [])
        self._lines, self.dialect = lines, None

    def lines(self, blanks: np.ndarray | None) -> Iterator[str]:
        """Each row's line, as it came unless it has `blanks`."""
        keys = np.array(self.cells.raw_row(0), object)[self.columns[list(self.used)]]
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
        yield pa.table({key: _column([record.get(key) for record in records]) for key in keys})


def _records(lines: list[str], skip: int, decimal: str | None) -> Records:
    """A row for each record, and then the row of names, as line 0."""
    number = (lambda digits: digits.replace(".", ",")) if decimal == "comma" else str
    decode = json.JSONDecoder(parse_float=number, parse_int=str).decode
    names: dict[str, None] = {}
    for line, text in enumerate(lines[skip:], skip + 1):
        try:
            cells = dict(_flat(decode(_mended(text)), "")) if text.strip() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {line} is not JSON ({getattr(error, 'msg', error)})") from error
        if text.lstrip().startswith("[") and "{" in text:
            raise ValueError(f"line {line} holds a list of records; each needs a line of its own")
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


def _column(values: list[Any]) -> pa.Array:
    """Values that have no one type, or none that Parquet can store, become their JSON."""
    try:
        if "struct<>" not in str((column := pa.array(values)).type):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([v if isinstance(v, str | None) else json.dumps(v) for v in values])
