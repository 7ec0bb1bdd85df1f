"""One file's rows, whatever its format."""

import gzip
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

#: Two reasons for skipping a column that weigh differently when files disagree.
EMPTY, ROW_LABELS = "empty", "row labels"
MOST_COLUMNS = 100_000
#: Rows are handed on in batches of about this many cells.
BATCH_CELLS = 1 << 20
_DAMAGE = (ValueError, TypeError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)


class Part(ABC):
    """Opening a part tells its columns, and `use` then settles its rows."""

    #: What to try if no column holds numbers.
    advice = ""
    #: Parts of one dialect can be written out together, each cell as it is spelt.
    dialect: tuple[str | None, bool] | None = None
    #: The place, among the files and folders that were named, of the one that it came from.
    source = 0

    def __init__(self, path: str, names: list[str], n_rows: int, unfit: dict[int, str]) -> None:
        self.path, self.names, self.n_rows = path, names, n_rows
        #: Why some columns are no measurements.
        self.unfit = unfit
        #: The names as the file has them, blank or repeated; None if it has none.
        self.header: list[str] | None = None
        self.notes: list[str] = []
        #: The columns that are read as numbers, each with the length of its lists, if any.
        self.used: dict[int, int | None] = {}

    def use(self, columns: dict[int, int | None]) -> None:
        self.used = columns

    def list_length(self, j: int) -> int | None:
        """The length of the first list in column `j`, if there is one."""
        return None

    def is_single_precision(self) -> bool:
        return False

    def whole(self) -> np.ndarray | None:
        """All of `numbers`, if that takes no copy."""
        return None

    @abstractmethod
    def peek(self, j: int) -> np.ndarray:
        """The numbers in a column, before `use`."""

    @abstractmethod
    def numbers(self) -> Iterator[np.ndarray]:
        """The used columns, in batches of rows."""

    @abstractmethod
    def texts(self, j: int) -> Iterator[str]:
        """Each cell of a column."""

    @abstractmethod
    def tables(self, blanks: np.ndarray | None) -> Iterator["pa.Table"]:
        """All columns in their own types, in batches. `blanks` marks the `numbers` to empty."""

    def spelt(self, blanks: np.ndarray | None) -> Iterator["pa.Table"]:
        """`tables`, with the cells as they were written, if the part has a `dialect`."""
        return self.tables(blanks)

    def schema(self, blanks: np.ndarray | None) -> "pa.Schema":
        return next(self.tables(blanks)).schema


def row_slices(n_rows: int, width: int) -> Iterator[slice]:
    step = max(BATCH_CELLS // width, 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"{columns:,} columns are more than the {MOST_COLUMNS:,} that any format but "
            "NumPy's may have"
        )


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Put the file's name before a complaint about its content."""
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{'standard input' if path == '-' else path}: {error}") from error
