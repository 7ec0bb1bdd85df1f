"""Write some of a sheet's rows, with every column as it came. Importing this needs the extra."""

from pathlib import Path

from robustcore.cli._read.arrow import pa, pq
from robustcore.cli._write.delimited import write_delimited
from robustcore.cli._write.json_lines import write_json_lines
from robustcore.cli._write.rows import Rows

__all__ = ["Rows", "write"]


def write(rows: Rows, path: Path, kind: str) -> list[str]:
    """Write `rows` as one of `_outputs.ROW_FORMATS`, and return what the user should know."""
    if kind in ("csv", "tsv"):
        return write_delimited(rows, path, tabs=kind == "tsv")
    if kind == "jsonl":
        write_json_lines(rows, path)
        return []
    schema = rows.schema
    # Floats seldom repeat, and trying a dictionary on them takes most of the time.
    coded = [f.name for f in schema if not (f.type.num_fields or pa.types.is_floating(f.type))]
    with path.open("wb") as file, pq.ParquetWriter(file, schema, use_dictionary=coded) as writer:
        for table in rows.tables():
            writer.write_table(table)
    return []
