"""What the parts do with Arrow's tables, and the one place that imports Arrow."""

from collections.abc import Iterable, Iterator

import numpy as np

from robustcore._common.extras import needs_extra

with needs_extra("cli"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

__all__ = ["blanked", "found_in", "pa", "pc", "pq", "text_of"]


def found_in(text: pa.Array, pattern: str) -> np.ndarray:
    """Where `pattern` occurs, in any letter case."""
    found = pc.match_substring_regex(text, pattern, ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


def text_of(column: pa.Array) -> pa.Array:
    """The cells as text, and nulls as they are."""
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())


def blanked(
    tables: Iterable[pa.Table], used: dict[int, int | None], blanks: np.ndarray | None
) -> Iterator[pa.Table]:
    """`tables` with nulls where `blanks` says. It has a column for each entry of the `used`."""
    if blanks is None:
        yield from tables
        return
    widths = [1 if length is None else length for length in used.values()]
    ends = np.cumsum(widths)
    touched = np.asarray(blanks.any(axis=0))
    spans = {j: slice(end - width, end) for j, width, end in zip(used, widths, ends, strict=True)}
    spans = {j: span for j, span in spans.items() if touched[span].any()}
    start = 0
    for table in tables:
        own = blanks[start : (start := start + len(table))]
        columns, fields = table.columns, list(table.schema)
        for j, span in spans.items():
            column, mask = columns[j].combine_chunks(), own[:, span]
            has_lists = column.type.num_fields
            columns[j] = (
                _without_entries(column, mask) if has_lists else _without(column, mask[:, 0])
            )
            fields[j] = fields[j].with_type(columns[j].type).with_nullable(True)
        yield pa.table(columns, schema=pa.schema(fields, table.schema.metadata))


def _without(column: pa.Array, mask: np.ndarray) -> pa.Array:
    return column.take(pa.array(np.arange(len(column)), mask=mask))


def _without_entries(column: pa.Array, mask: np.ndarray) -> pa.Array:
    present = column.is_valid().to_numpy(zero_copy_only=False)
    entries = _without(pc.list_flatten(column), mask[present].ravel())
    entry, length = column.type.value_field.with_nullable(True), mask.shape[1]
    lists = pa.FixedSizeListArray.from_arrays(entries, type=pa.list_(entry, length))
    if not pa.types.is_fixed_size_list(column.type):
        lists = lists.cast((pa.list_ if pa.types.is_list(column.type) else pa.large_list)(entry))
    return lists.take(pa.array(np.cumsum(present) - 1, mask=~present))
