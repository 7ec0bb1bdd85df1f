"""A frame's names without its cells, and results in the frame's own library."""

import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._input.libraries import is_instance, narwhals

PANDAS = "pandas"
_PLACE_IN_VECTOR = re.compile(r"\[\d+(, \d+)*\]$")


@dataclass(frozen=True, slots=True)
class Names:
    #: A list or a pandas index. For a series, its name alone.
    columns: Any
    #: `PANDAS`, one of narwhals' back ends, or None if results are to be arrays.
    library: Any = None
    #: The shape of one cell of each column. None if every cell is a number.
    shapes: tuple[tuple[int, ...], ...] | None = None
    #: The columns of vectors whose type fixes their length.
    fixed: frozenset = frozenset()
    is_series: bool = False

    @property
    def labels(self) -> Any:
        """A label for each column of numbers. Those of a vector are ``name[0]``, ``name[1]``..."""
        if self.is_series:
            return None
        if self.shapes is None:
            return self.columns
        return [
            f"{name}{list(place)}" if shape else name
            for name, shape in zip(self.columns, self.shapes, strict=True)
            for place in np.ndindex(shape)
        ]

    def row(self, values: np.ndarray) -> Any:
        """One value for each label, as the library's ``mean`` of a frame would give them."""
        if self.library is PANDAS:
            return sys.modules["pandas"].Series(values, index=self.labels, copy=False)
        return self._frame(values[None])

    def rows(self, values: np.ndarray, keys: Any, key_columns: bool = False) -> Any:
        """A row of `values` for each key. pandas has them in its index, unless `key_columns`."""
        values = values.reshape(len(values), -1)
        if self.library is not PANDAS:
            return self._frame(values, keys)
        pandas, index = sys.modules["pandas"], _as_index(keys)
        if self.shapes is None:
            found = pandas.DataFrame(values, index, self.columns)
        else:
            cells = (part if part.ndim == 1 else list(part) for part in self._split(values))
            found = pandas.DataFrame(dict(enumerate(cells)), index).set_axis(self.columns, axis=1)
        if key_columns:
            return found.reset_index(allow_duplicates=True)
        return found.iloc[:, 0].rename(self.columns[0]) if self.is_series else found

    def _split(self, values: np.ndarray) -> Iterator[np.ndarray]:
        start = 0
        for shape in self.shapes or [()] * len(self.columns):
            stop = start + math.prod(shape)
            yield values[:, start:stop].reshape(len(values), *shape)
            start = stop

    def _frame(self, values: np.ndarray, keys: Any = None) -> Any:
        nw, found = narwhals(), {}
        for key in () if keys is None else _as_columns(keys, self.library):
            name = key.name or "group"
            while name in found or name in self.columns:
                name += "_"
            found[name] = key
        number = nw.Float32 if values.itemsize <= 4 else nw.Float64
        for name, part in zip(self.columns, self._split(values), strict=True):
            dtype = number
            for length in part.shape[:0:-1]:
                dtype = nw.Array(dtype, length) if name in self.fixed else nw.List(dtype)
            cells = part if part.ndim == 1 else part.tolist()
            found[name] = nw.new_series(name, cells, dtype, backend=self.library)
        return nw.from_dict(found).to_native()


def column_of(label: Any) -> str:
    """The name, as text, of the column that `Names.labels` may have made this label from."""
    return _PLACE_IN_VECTOR.sub("", str(label))


def _as_index(keys: Any) -> Any:
    """Keys are an array, a pandas index or a narwhals frame."""
    pandas = sys.modules["pandas"]
    if isinstance(keys, pandas.Index):
        return keys
    if isinstance(keys, np.ndarray):
        return pandas.Index(keys)
    (key,) = keys.iter_columns()
    return pandas.Index(key.to_list(), name=key.name or None)


def _as_columns(keys: Any, library: Any) -> list:
    if isinstance(keys, np.ndarray) or is_instance(keys, "pandas", "Index"):
        name, keys = getattr(keys, "name", None) or "", np.asarray(keys)
        values = keys.tolist() if keys.dtype.kind in "OUT" else keys
        return [narwhals().new_series(str(name), values, backend=library)]
    return [
        key
        if key.implementation is library
        else narwhals().new_series(key.name, key.to_list(), backend=library)
        for key in keys.iter_columns()
    ]
