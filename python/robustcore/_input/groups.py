"""Rows in groups: from labels to numbers, and from the groups' means back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.warn import warn
from robustcore._input.evidence import per_row
from robustcore._input.labels import Places, factorised
from robustcore._input.table import Table


@dataclass(slots=True)
class Groups:
    #: For each row, the place of its group in `labels`, or -1.
    of_rows: Places
    #: An array, a pandas index or a narwhals frame of keys.
    labels: Any
    #: A pandas group-by with ``as_index=False``.
    key_columns: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def sizes(self) -> Places:
        return np.bincount(self.of_rows + 1, minlength=len(self) + 1)[1:]

    def label(self, place: int) -> Any:
        if not hasattr(self.labels, "row"):
            return self.labels[place]
        keys = self.labels.row(place)
        return keys if len(keys) > 1 else keys[0]

    def listed(self) -> tuple:
        """Every label, as a Python value unless it is a NumPy time, which may become a count."""
        if not hasattr(self.labels, "row"):
            is_plain = isinstance(self.labels, np.ndarray) and self.labels.dtype.kind not in "mM"
            return tuple(self.labels.tolist() if is_plain else self.labels)
        return tuple(keys if len(keys) > 1 else keys[0] for keys in self.labels.rows())

    def result(self, means: np.ndarray, table: Table) -> Any:
        """One row for each group, in the table's own library if it has names."""
        means = means.astype(table.result_dtype, copy=False).reshape(len(self), *table.row_shape)
        if table.names is None or table.names.library is None:
            return means
        return table.names.rows(means, self.labels, self.key_columns)


def from_labels(by: Any, table: Table) -> Groups:
    """Groups in the sorted order of their labels. A row with a null label is in none."""
    places, labels = factorised(by)
    of_rows = per_row(places, table, "by")
    if unlabelled := np.count_nonzero(of_rows < 0):
        if unlabelled == table.n:
            raise ValueError("by holds no label, only nulls")
        warn(f"left out {unlabelled} of {table.n} rows of X, whose label in by is null")
    return Groups(of_rows, labels)
