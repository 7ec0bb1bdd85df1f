"""Write rows as JSON Lines."""

import base64
import json
from collections.abc import Iterator
from itertools import compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from robustcore._common.files import finite
from robustcore.cli._read.arrow import pa, text_of
from robustcore.cli._read.json_lines import JsonPart
from robustcore.cli._read.part import Part, blaming, row_slices
from robustcore.cli._write.rows import Rows, picked


def write_json_lines(rows: Rows, path: Path) -> None:
    added = _records(pa.table(rows.added)) if rows.added else repeat("")
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for part, chosen, blanks in rows.by_part():
            with blaming(part.path):
                for line in _lines(part, chosen, blanks):
                    file.write(_joined(line, next(added)) + "\n")


def json_of(value: Any) -> str:
    """Strict JSON on one line."""
    return json.dumps(finite(value), ensure_ascii=False, allow_nan=False, default=foreign_text)


def _lines(part: Part, chosen: np.ndarray, blanks: np.ndarray | None) -> Iterator[str]:
    if isinstance(part, JsonPart):
        return compress(part.lines(blanks), chosen)
    return (line for table in picked(part.tables(blanks), chosen) for line in _records(table))


def _records(table: pa.Table) -> Iterator[str]:
    # Python's own times stop at microseconds.
    columns = [text_of(c) if pa.types.is_timestamp(c.type) else c for c in table.columns]
    table = pa.table(columns, table.column_names)
    for span in row_slices(len(table), table.num_columns):
        yield from map(json_of, table[span].to_pylist())


def _joined(record: str, added: str) -> str:
    """Both as one object, without respelling `record`."""
    if not added:
        return record
    return f"{record[:-1]}, {added[1:]}" if record[0] == "{" else f'{{"0": {record}, {added[1:]}'


def foreign_text(value: object) -> str:
    """Of a value for which JSON and CSV have no form. Bytes go in Base64."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
