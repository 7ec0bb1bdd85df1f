"""A Parquet file, which is read a batch at a time, and anew for each use."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from robustcore.cli._names import distinct
from robustcore.cli._read.arrow import blanked, pa, pc, pq, text_of
from robustcore.cli._read.folder import Partition
from robustcore.cli._read.part import BATCH_CELLS, EMPTY, ROW_LABELS, Part, check_width

_NUMBER = r"(null|bool|u?int\d+|halffloat|float|double|decimal\d+\(.*\))"
_NUMERIC = re.compile(rf"{_NUMBER}|\w*list<\w+: {_NUMBER}( not null)?>(\[\d+\])?")
_SINGLE = re.compile(r"(\w*list<\w+: )?(null|bool|u?int(8|16)|halffloat|float)\b.*")
# Without a buffer, Arrow loads each column of a row group whole, and a group may be the file.
_BUFFER_BYTES = 1 << 16
# Text that repeats is small in the file and large in memory.
_MOST_BATCH_ROWS = 1 << 16


class ParquetPart(Part):
    """`content` stands in for a file that cannot be read twice, such as a pipe."""

    def __init__(self, path: str, content: bytes | None, partition: Partition) -> None:
        self.path, self._content, self._stamp = path, content, _stamp(path, content)
        with self._opened() as file:
            check_width(file.metadata.num_columns)
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
            self._batch_rows = _batch_rows(file.metadata)
        self._stored: list[str] = schema.names
        self._partition = {k: v for k, v in partition.items() if k not in self._stored}
        for key in self._partition:
            schema = schema.append(pa.field(key, pa.string()))
        self._schema = schema
        super().__init__(path, distinct(schema.names), n_rows, _unfit(schema))
        self.header = schema.names

    def use(self, columns: dict[int, int | None]) -> None:
        for j, length in columns.items():
            kind, name = self._schema.field(j).type, self.names[j]
            if not _NUMERIC.fullmatch(str(kind)):
                raise ValueError(f"column {name!r} holds {self.unfit[j]}, not numbers")
            if length is not None and not kind.num_fields and kind != pa.null():
                raise ValueError(f"column {name!r} holds numbers here, but lists in another file")
        super().use(columns)

    def list_length(self, j: int) -> int | None:
        if self._schema.field(j).type.num_fields and j not in self.unfit:
            for (column,) in self._columns([j]):
                if len(lists := column.drop_null()):
                    return len(lists[0])
        return None

    def is_single_precision(self) -> bool:
        return all(_SINGLE.fullmatch(str(self._schema.field(j).type)) for j in self.used)

    def peek(self, j: int) -> np.ndarray:
        if self._schema.field(j).type.num_fields:
            return np.empty(0)
        return np.concatenate([_floats(column) for (column,) in self._columns([j])])

    def numbers(self) -> Iterator[np.ndarray]:
        for columns in self._columns(list(self.used)):
            pairs = zip(columns, self.used.items(), strict=True)
            yield np.hstack([_block(c, length, self.names[j]) for c, (j, length) in pairs])

    def texts(self, j: int) -> Iterator[str]:
        for (column,) in self._columns([j]):
            yield from text_of(column).fill_null("").to_pylist()

    def tables(self, blanks: np.ndarray | None) -> Iterator[pa.Table]:
        schema, batches = self._named_schema(), self._columns(range(len(self.names)))
        return blanked((pa.table(columns, schema=schema) for columns in batches), self.used, blanks)

    def schema(self, blanks: np.ndarray | None) -> pa.Schema:
        no_rows = pa.Table.from_batches([], self._named_schema())
        return next(blanked([no_rows], self.used, blanks)).schema

    def _named_schema(self) -> pa.Schema:
        fields = map(pa.Field.with_name, self._schema, self.names)
        return pa.schema(fields, self._schema.metadata)

    def _columns(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        stored, constants = self._stored, [*self._partition.values()]
        # Arrow chooses columns by name, which tells nothing where names repeat.
        by_name = len(set(stored)) == len(stored)
        names = [stored[j] for j in wanted if j < len(stored)] if by_name else None
        with self._opened() as file:
            for batch in file.iter_batches(self._batch_rows, columns=names, use_threads=False):
                yield [
                    batch.column(stored[j] if by_name else j)
                    if j < len(stored)
                    else pa.repeat(pa.scalar(constants[j - len(stored)], pa.string()), len(batch))
                    for j in wanted
                ]

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        """Arrow is given no name, since it would take some for URLs."""
        content = self._content
        with open(self.path, "rb") if content is None else io.BytesIO(content) as stream:
            try:
                yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"not readable as Parquet ({error})") from error
        if _stamp(self.path, content) != self._stamp:
            raise ValueError("the file changed while it was read")


def _stamp(path: str, content: bytes | None) -> tuple[int, ...]:
    if content is not None:
        return ()
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _batch_rows(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if (group := next((group for group in groups if group.num_rows), None)) is None:
        return 1
    values = sum(group.column(j).num_values for j in range(group.num_columns))
    cells = max(values, group.total_byte_size // 8, 1)
    return int(np.clip(BATCH_CELLS * group.num_rows // cells, 1, _MOST_BATCH_ROWS))


def _unfit(schema: pa.Schema) -> dict[int, str]:
    """Why columns are no measurements. pandas stores some of them as integers."""
    pandas = schema.pandas_metadata or {}
    types = {c.get("field_name"): str(c.get("numpy_type")) for c in pandas.get("columns", [])}
    unfit = {}
    for j, field in enumerate(schema):
        if field.name in pandas.get("index_columns", []) or field.name.startswith("__index_level_"):
            unfit[j] = ROW_LABELS
        elif types.get(field.name, "").startswith("period"):
            unfit[j] = types[field.name]
        elif field.type == pa.null():
            unfit[j] = EMPTY
        elif not _NUMERIC.fullmatch(kind := str(field.type)):
            unfit[j] = "text" if re.match(r"(dictionary<values=)?\w*string", kind) else kind
    return unfit


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _block(column: pa.Array, length: int | None, name: str) -> np.ndarray:
    if column.null_count == len(column):
        return np.full((len(column), 1 if length is None else length), np.nan)
    if length is None:
        return _floats(column)[:, None]
    present = column.drop_null()
    lengths = sorted({length, *pc.list_value_length(present).unique().to_pylist()})
    if len(lengths) > 1:
        raise ValueError(
            f"column {name!r} holds lists of {lengths[0]} to {lengths[-1]} numbers; --exclude it"
        )
    block = np.full((len(column), length), np.nan)
    entries = _floats(pc.list_flatten(present)).reshape(len(present), length)
    block[column.is_valid().to_numpy(zero_copy_only=False)] = entries
    return block
