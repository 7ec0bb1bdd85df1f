"""The shape, type and labels of a table's mean, kept without the table."""

import math
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, Self

import numpy as np

from robustcore._input.groups import Groups
from robustcore._input.libraries import as_narwhals, narwhals
from robustcore._input.names import PANDAS, Names
from robustcore._input.table import Table
from robustcore._stored import Stored


@dataclass(frozen=True, eq=False)
class Form(Stored):
    """It holds only what any later release can unpickle: no object of narwhals', and no `Names`."""

    #: Of one row of `Table.cells`.
    shape: tuple[int, ...]
    dtype: str
    mirrored: bool = False
    #: The fields of `Names`, with the library by its name.
    names: dict[str, Any] | None = None
    kept_axes: tuple[int, ...] | None = None
    #: The groups' labels, if there are groups.
    keys: Any = None
    key_columns: bool = False
    keys_in_frame: bool = False

    @classmethod
    def of(
        cls, table: Table, groups: Groups | None = None, kept_axes: tuple[int, ...] | None = None
    ) -> Self:
        names = None
        if table.names is not None:
            names = {field.name: getattr(table.names, field.name) for field in fields(Names)}
            names["library"] = getattr(names["library"], "value", names["library"])
        shape, dtype = tuple(table.cells.shape[table.row_axes :]), np.dtype(table.result_dtype).name
        if groups is None:
            return cls(shape, dtype, table.mirrored, names, kept_axes)
        in_frame = hasattr(groups.labels, "to_native")
        keys = groups.labels.to_native() if in_frame else groups.labels
        return cls(shape, dtype, table.mirrored, names, None, keys, groups.key_columns, in_frame)

    def table(self) -> Table:
        """One row of zeros, laid out and named as the table was."""
        names = None
        if self.names is not None:
            names = Names(**self.names | {"library": _library(self.names["library"])})
        cells = np.broadcast_to(np.zeros((), self.dtype), (1, *self.shape))
        return Table(cells, 1, 1, math.prod(self.shape), names, self.mirrored)

    def result(self, values: np.ndarray) -> Any:
        """A new object with one value for each column, or for each group and column."""
        values = np.array(values)
        if self.keys is None:
            return self.table().result(values.ravel(), self.kept_axes)
        keys = as_narwhals(self.keys) if self.keys_in_frame else self.keys
        return Groups(np.empty(0, np.intp), keys, self.key_columns).result(values, self.table())


def _library(name: str | None) -> Any:
    if name is None:
        return None
    import_module(name)  # the labels alone may not have loaded it
    return PANDAS if name == PANDAS else narwhals().Implementation(name)
