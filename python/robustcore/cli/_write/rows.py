"""The rows to be written, as batches that have the same columns whichever part they come from."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from robustcore.cli._names import distinct
from robustcore.cli._read import Sheet
from robustcore.cli._read.arrow import pa, text_of
from robustcore.cli._read.part import Part, blaming


class Rows:
    """The rows of `sheet` that the mask `chosen` marks.

    `blanks` marks cells of ``sheet.X`` to empty. `added` holds further columns, with a value for
    each chosen row.
    """

    def __init__(
        self,
        sheet: Sheet,
        chosen: np.ndarray,
        blanks: np.ndarray | None,
        added: Mapping[str, np.ndarray],
    ) -> None:
        self.sheet, self._chosen, self._blanks, self._added = sheet, chosen, blanks, added

    def by_part(self) -> Iterator[tuple[Part, np.ndarray, np.ndarray | None]]:
        for part, span in self.sheet.spans():
            blanks = None if self._blanks is None else self._blanks[span]
            if blanks is not None and self.sheet.weights is not None:
                blanks = np.pad(blanks, [(0, 0), (0, 1)])
            yield part, self._chosen[span], blanks

    @cached_property
    def added(self) -> dict[str, pa.Array]:
        """The further columns, under names that no other has."""
        if not self._added:
            return {}
        names = distinct([*self._own_schema.names, *self._added])[-len(self._added) :]
        return {
            name: pa.array(values, pa.string() if values.dtype.kind in "OU" else None)
            for name, values in zip(names, self._added.values(), strict=True)
        }

    @property
    def schema(self) -> pa.Schema:
        return self._extended(self._own_schema)

    def spelt_schema(self) -> pa.Schema:
        names = dict.fromkeys(name for part in self.sheet.parts for name in part.names)
        return pa.schema((name, pa.large_string()) for name in names)

    def tables(self, spelt: bool = False) -> Iterator[pa.Table]:
        """Batches under `schema`, or as text if the parts share a dialect."""
        own, done = self.spelt_schema() if spelt else self._own_schema, 0
        schema = self._extended(own)
        for part, chosen, blanks in self.by_part():
            with blaming(part.path):
                for table in picked((part.spelt if spelt else part.tables)(blanks), chosen):
                    added = [column.slice(done, len(table)) for column in self.added.values()]
                    done += len(table)
                    yield pa.table([*_conformed(table, own), *added], schema=schema)

    def _extended(self, schema: pa.Schema) -> pa.Schema:
        added = (pa.field(name, column.type) for name, column in self.added.items())
        return pa.schema([*schema, *added], schema.metadata)

    @cached_property
    def _own_schema(self) -> pa.Schema:
        first, *others = schemas = [part.schema(blanks) for part, _, blanks in self.by_part()]
        if all(first.equals(other) for other in others):
            return first
        versions: dict[str, list[pa.Field]] = {}
        for field in (field for schema in schemas for field in schema):
            versions.setdefault(field.name, []).append(field)
        # pandas stores an unnamed index only when it is no plain count, so some parts lack it.
        return pa.schema(
            _common(fields)
            for name, fields in versions.items()
            if len(fields) == len(schemas) or not name.startswith("__index_level_")
        )


def picked(tables: Iterator[pa.Table], chosen: np.ndarray) -> Iterator[pa.Table]:
    """The chosen rows of each batch that has any."""
    start = 0
    for table in tables if chosen.any() else ():
        if (own := chosen[start : (start := start + len(table))]).any():
            yield _filtered(table, own)


def _filtered(table: pa.Table, chosen: np.ndarray) -> pa.Table:
    try:
        return table.filter(chosen)
    except pa.ArrowNotImplementedError:
        # Some types, such as string views, can only be sliced.
        runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        return pa.concat_tables(table[start:stop] for start, stop in runs).combine_chunks()


def _common(fields: list[pa.Field]) -> pa.Field:
    """A type that holds the values of all `fields`, which at worst is text."""
    kinds = list(dict.fromkeys(field.type for field in fields))
    if len(kinds) > 1:
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        schemas = [pa.schema([(fields[0].name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(fields[0].name, pa.large_string())


def _conformed(table: pa.Table, schema: pa.Schema) -> Iterator[pa.ChunkedArray]:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for field in schema:
        if (column := columns.get(field.name)) is None:
            yield pa.nulls(len(table), field.type)
        else:
            yield text_of(column) if field.type == pa.large_string() else column.cast(field.type)
