"""A .npy or .npz file."""

from collections.abc import Iterator
from contextlib import suppress
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from robustcore._input.table import as_table
from robustcore.cli._names import distinct
from robustcore.cli._read.part import Part, check_width, row_slices

if TYPE_CHECKING:
    import pyarrow as pa


class ArrayPart(Part):
    """A file that is given by its name is mapped.

    An archive's other arrays are further columns, for labels, if they have a value for each row.
    """

    def __init__(self, path: str, file: str | IO[bytes], name: str | None) -> None:
        array, others = _load(file, name)
        if np.ndim(array) == 0:
            raise ValueError("the array has no rows")
        self._X = as_table(array, name="the array").view()
        self._others, self._width = list(others.values()), self._X.shape[1]
        names = distinct([*map(str, range(self._width)), *others])
        unfit = dict.fromkeys(range(self._width, len(names)), "another array")
        super().__init__(path, names, len(self._X), unfit)

    def use(self, columns: dict[int, int | None]) -> None:
        if max(columns) >= self._width:
            raise ValueError(f"{self.names[max(columns)]!r} is another array, and serves as labels")
        super().use(columns)

    def is_single_precision(self) -> bool:
        return np.can_cast(self._X.dtype, np.float32)

    def whole(self) -> np.ndarray | None:
        return self._X if list(self.used) == list(range(self._width)) else None

    def peek(self, j: int) -> np.ndarray:
        return self._X[:, j]

    def numbers(self) -> Iterator[np.ndarray]:
        return (self._X[rows, list(self.used)] for rows in row_slices(*self._X.shape))

    def texts(self, j: int) -> Iterator[str]:
        return map(str, self._X[:, j] if j < self._width else self._others[j - self._width])

    def tables(self, blanks: np.ndarray | None) -> Iterator["pa.Table"]:
        from robustcore.cli._read.arrow import blanked, pa

        check_width(len(self.names))
        batches = (
            [_native(column[rows]) for column in (*self._X.T, *self._others)]
            for rows in row_slices(*self._X.shape)
        )
        return blanked((pa.table(batch, self.names) for batch in batches), self.used, blanks)


def _native(column: np.ndarray) -> np.ndarray:
    return column.astype(column.dtype.newbyteorder("="))


def _load(file: str | IO[bytes], name: str | None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    try:
        loaded = np.load(file, mmap_mode="r" if isinstance(file, str) else None, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, {}
        with loaded:
            if name in loaded or (name is None and len(loaded) == 1):
                array = loaded[name := name or loaded.files[0]]
                return array, dict(_columns_beside(loaded, name, np.shape(array)[:1]))
    except ValueError as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise ValueError("not a NumPy array of numbers; pickles are never loaded") from error
        raise
    except (SyntaxError, TokenError, RuntimeError) as error:
        # NumPy parses the header as Python, and zipfile refuses a password or a rare compression.
        raise ValueError(f"not a readable NumPy file ({error})") from error
    if not loaded.files:
        raise ValueError("the file holds no array")
    raise ValueError(f"choose one of its arrays with --array: {', '.join(loaded.files)}")


def _columns_beside(archive: Any, name: str, shape: tuple) -> Iterator[tuple[str, np.ndarray]]:
    for other in (other for other in archive.files if other != name):
        # An array of pickles is refused, and so passed over.
        with suppress(ValueError):
            if np.shape(column := archive[other]) == shape and column.dtype.kind in "biufU":
                yield other, column
