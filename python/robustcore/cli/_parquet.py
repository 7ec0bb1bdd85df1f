"""Read a Parquet file, or a folder of parts."""

import re
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np

from robustcore._common.extras import needs_extra
from robustcore.cli._sheet import Request, Sheet, check_width, distinct

with needs_extra("cli"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

_NUMBER = r"(bool|u?int\d+|halffloat|float|double|decimal\d+\(.*\))"
_NUMERIC = re.compile(rf"{_NUMBER}|\w*list<\w+: {_NUMBER}( not null)?>(\[\d+\])?")


def read_parquet(source: Path | IO[bytes], request: Request) -> Sheet:
    """Columns of numbers and booleans. A column of equally long lists gives one for each entry."""
    notes: list[str] = []
    table = _folder(source, notes) if isinstance(source, Path) else _file(source)
    if not len(table):
        raise ValueError("the table has no rows")
    names, unfit = distinct(table.column_names), _unfit(table.schema)
    chosen = request.select(names, unfit)
    blocks, headings = [], []
    for j in chosen.used:
        if not _NUMERIC.fullmatch(str(table[j].type)):
            raise ValueError(f"column {names[j]!r} holds {unfit[j]}, not numbers")
        if table[j].type.num_fields:
            if request.weight is not None and j == chosen.used[-1]:
                raise ValueError(f"--weight takes one column, but {names[j]!r} holds lists")
            blocks.append(_vectors(table[j], names[j]))
            headings += [f"{names[j]}[{k}]" for k in range(blocks[-1].shape[1])]
        else:
            blocks.append(_floats(table[j]))
            headings.append(names[j])
    labels = {names[j]: _texts(table[j]) for j in chosen.labels}
    return Sheet(distinct(headings), np.column_stack(blocks), labels, chosen.skipped, notes)


def _file(stream: IO[bytes], subject: str = "") -> pa.Table:
    """Arrow is given no name, since it would take some for URLs."""
    try:
        check_width((file := pq.ParquetFile(stream)).metadata.num_columns)
        return file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{subject}not readable as Parquet ({error})") from error


def _folder(folder: Path, notes: list[str]) -> pa.Table:
    """The parts in the order of their numbers. A subfolder called key=value adds a text column."""
    if (folder / "_delta_log").exists():
        raise ValueError("a Delta table's folder also holds deleted rows; export it first")
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    files = [path for path in paths if not any(name[0] in "._" for name in path.parts)]
    parts = [path for path in files if path.suffix.lower() in (".parquet", ".parq", ".pq", "")]
    if not parts:
        raise ValueError("the folder holds no Parquet files")
    parts.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    tables: list[pa.Table] = []
    for part in parts:
        with (folder / part).open("rb") as stream:
            table = _file(stream, f"{part} is ")
        for key, sign, value in (unquote(name).partition("=") for name in part.parts[:-1]):
            if sign and key not in table.column_names:
                table = table.append_column(key, pa.repeat(value, len(table)))
        tables.append(table)
        if odd := set(table.column_names) ^ set(tables[0].column_names):
            raise ValueError(f"only one of {parts[0]} and {part} has the column {min(odd)!r}")
    notes.append(f"read {len(parts)} of the folder's {len(files)} files")
    return pa.concat_tables(tables, promote_options="permissive")


def _unfit(schema: pa.Schema) -> dict[int, str]:
    """Why columns are no measurements. pandas stores some of them as integers."""
    pandas = schema.pandas_metadata or {}
    types = {c.get("field_name"): str(c.get("numpy_type")) for c in pandas.get("columns", [])}
    unfit = {}
    for j, field in enumerate(schema):
        if field.name in pandas.get("index_columns", []) or field.name.startswith("__index_level_"):
            unfit[j] = "row labels"
        elif types.get(field.name, "").startswith("period"):
            unfit[j] = types[field.name]
        elif not _NUMERIC.fullmatch(kind := str(field.type)):
            unfit[j] = "text" if re.match(r"(dictionary<values=)?\w*string", kind) else kind
    return unfit


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _texts(column: pa.ChunkedArray) -> list[str]:
    try:
        return column.cast(pa.large_string()).fill_null("").to_pylist()
    except pa.ArrowException:
        return ["" if cell is None else str(cell) for cell in column.to_pylist()]


def _vectors(column: pa.ChunkedArray, name: str) -> np.ndarray:
    present = column.drop_null()
    lengths = sorted(pc.list_value_length(present).unique().to_pylist()) or [1]
    if len(lengths) > 1:
        raise ValueError(
            f"column {name!r} holds lists of {lengths[0]} to {lengths[-1]} numbers; --exclude it"
        )
    block = np.full((len(column), lengths[0]), np.nan)
    entries = _floats(pc.list_flatten(present))
    block[column.is_valid().to_numpy()] = entries.reshape(len(present), lengths[0])
    return block
