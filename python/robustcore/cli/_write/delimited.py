"""Write rows as CSV or TSV, which a spreadsheet can open without running anything."""

import re
from pathlib import Path
from typing import IO

import numpy as np

from robustcore.cli._read.arrow import found_in, pa, pc, text_of
from robustcore.cli._read.part import row_slices
from robustcore.cli._write.json_lines import foreign_text, json_of
from robustcore.cli._write.rows import Rows

# Arrow would write these as raw bytes, or as a count without its unit.
_FOREIGN_TYPE = re.compile(r"\w*binary|duration|extension<arrow.uuid")
_FORMULA = r"\s*[-+=@]"
# These start as a formula does, but are numbers or dashes, and must stay as they are.
_HARMLESS = (
    r"^\s*(-+|[-+](\p{Sc}?\d*([.,'\x{2019}\pZ]\d{3})*([.,]\d*)?(e[-+]?\d+)?[%\p{Sc}\pZ]*"
    r"|inf|infinity|nan))\s*$"
)


def write_delimited(rows: Rows, path: Path, tabs: bool) -> list[str]:
    parts = rows.sheet.parts
    dialect = parts[0].dialect if len({part.dialect for part in parts}) == 1 else None
    delimiter = "\t" if tabs else ";" if dialect and dialect[0] == ";" else ","
    own = rows.spelt_schema().names if dialect else rows.schema.names[: -len(rows.added) or None]
    written: dict[str, str] = {}
    for part in reversed(parts):
        written |= dict(zip(part.names, part.header, strict=True)) if part.header else {}
    guarded = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        if written or rows.added:
            header = [*(written.get(name, name) for name in own), *rows.added]
            guarded += _write(file, pa.array(header, pa.large_string()), len(header), delimiter)
        for table in rows.tables(spelt=dialect is not None):
            for batch in (table[span] for span in row_slices(len(table), table.num_columns)):
                cells = pa.concat_arrays([_spelt(c.combine_chunks()) for c in batch.columns])
                by_row = np.arange(len(cells)).reshape(batch.num_columns, -1).T.ravel()
                guarded += _write(file, cells.take(by_row), batch.num_columns, delimiter)
    note = f"cells that a spreadsheet would run as a formula, given a leading ': {guarded}"
    return [note] if guarded else []


def _spelt(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ExtensionArray) and column.storage.type.num_fields:
        column = column.storage
    if column.type.num_fields or _FOREIGN_TYPE.match(str(column.type)):
        spell = json_of if column.type.num_fields else foreign_text
        cells = ["" if cell is None else spell(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    text = text_of(column).fill_null("")
    if pa.types.is_floating(column.type):
        # Arrow writes 2.0 as 2, which would be read back as an integer.
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    return text


def _write(file: IO[str], cells: pa.Array, width: int, delimiter: str) -> int:
    """Write `cells` in rows of `width`, and count those that had to be marked as text."""
    runs = found_in(cells, f"^{_FORMULA}").copy()
    runs[runs] = ~found_in(cells.filter(runs), _HARMLESS)
    cells = _wrapped(cells, runs, "'", "")
    # A spreadsheet that expects another delimiter must not find a formula after it either.
    special = rf'["\r\n{re.escape(delimiter)}]|[,;\t]{_FORMULA}' + "|^$" * (width == 1)
    cells = _wrapped(pc.replace_substring(cells, '"', '""'), found_in(cells, special), '"', '"')
    lists = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, width), cells)
    lines = pc.binary_join(lists, pa.scalar(delimiter, cells.type))
    file.writelines(f"{line}\n" for line in lines.to_pylist())
    return int(runs.sum())


def _wrapped(cells: pa.Array, where: np.ndarray, before: str, after: str) -> pa.Array:
    changed = [f"{before}{cell}{after}" for cell in cells.filter(where).to_pylist()]
    return pc.replace_with_mask(cells, where, pa.array(changed, cells.type))
