"""A .npy or .npz file."""

from collections.abc import Iterator
from tokenize import TokenError
from typing import IO, TYPE_CHECKING

import numpy as np

from robustcore._input.table import as_table
from robustcore.cli._read.part import Part, check_width, row_slices

if TYPE_CHECKING:
    import pyarrow as pa


class ArrayPart(Part):
    """A file that is given by its name is mapped."""

    def __init__(self, path: str, file: str | IO[bytes], name: str | None) -> None:
        array = _load(file, name)
        if np.ndim(array) == 0:
            raise ValueError("the array has no rows")
        self._X = as_table(array, name="the array").view()
        super().__init__(path, list(map(str, range(self._X.shape[1]))), len(self._X), {})

    def is_single_precision(self) -> bool:
        return np.can_cast(self._X.dtype, np.float32)

    def whole(self) -> np.ndarray | None:
        return self._X if list(self.used) == list(range(len(self.names))) else None

    def peek(self, j: int) -> np.ndarray:
        return self._X[:, j]

    def numbers(self) -> Iterator[np.ndarray]:
        return (self._X[rows, list(self.used)] for rows in row_slices(*self._X.shape))

    def texts(self, j: int) -> Iterator[str]:
        return map(str, self._X[:, j])

    def tables(self, blanks: np.ndarray | None) -> Iterator["pa.Table"]:
        from robustcore.cli._read.arrow import blanked, pa

        check_width(len(self.names))
        native = self._X.dtype.newbyteorder("=")
        batches = (self._X[rows].T.astype(native, "C") for rows in row_slices(*self._X.shape))
        return blanked((pa.table(list(b), self.names) for b in batches), self.used, blanks)


def _load(file: str | IO[bytes], name: str | None) -> np.ndarray:
    try:
        loaded = np.load(file, mmap_mode="r" if isinstance(file, str) else None, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if name in loaded or (name is None and len(loaded) == 1):
                return loaded[name or loaded.files[0]]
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
