"""Rows in groups: from labels or a pandas group-by to numbers, and from their means back."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustcore._common.warn import warn
from robustcore._input.evidence import per_row
from robustcore._input.libraries import is_instance
from robustcore._input.table import Table


@dataclass(slots=True)
class Groups:
    #: For each row, the place of its group in `labels`, or -1.
    of_rows: NDArray[np.intp]
    #: An array or a pandas index.
    labels: Any
    #: The key columns of a group-by with ``as_index=False``.
    keys: Any = None

    def result(self, means: np.ndarray, table: Table, X: Any) -> Any:
        """One row for each group, labelled if `X` is from pandas."""
        means = means.astype(table.result_dtype, copy=False)
        means = means.reshape(len(self.labels), *table.row_shape)
        pandas: Any = sys.modules.get("pandas")
        if table.gives_series:
            result = pandas.DataFrame(means, self.labels, table.labels)
        elif is_instance(X, "pandas", "Series"):
            result = pandas.Series(means, self.labels, name=X.name)
        else:
            return means
        return result if self.keys is None else pandas.concat([self.keys, result], axis=1)


def is_groupby(X: object) -> bool:
    if is_instance(X, "pandas.api.typing", "Resampler"):
        raise TypeError("X cannot be a resampler; pass frame.groupby(pandas.Grouper(freq=...))")
    return is_instance(X, "pandas.api.typing", "DataFrameGroupBy", "SeriesGroupBy")


def from_groupby(grouped: Any) -> tuple[Any, Groups]:
    """The columns that ``grouped.mean()`` would average, and their groups."""
    indexed = copy.copy(grouped)
    indexed.as_index = True
    sizes, numbers = indexed.size(), grouped.ngroup().fillna(-1).to_numpy(np.intp) + 1
    # `ngroup` passes over some groups that have no rows, and `size` over none.
    counts = np.bincount(numbers)
    places = np.full(len(counts), -1, np.intp)
    places[1:][counts[1:] > 0] = np.flatnonzero(sizes)
    groups = Groups(places[numbers], sizes.index)
    if not grouped.as_index:
        groups.keys = sizes.to_frame().iloc[:, :0].reset_index()
        groups.labels = groups.keys.index
    return grouped.shift(0), groups


def from_labels(by: Any, table: Table) -> Groups:
    """Groups in the sorted order of their labels. A row with a null label is in none."""
    if is_instance(by, "pandas", "Series", "Index", "Categorical"):
        of_rows, labels = sys.modules["pandas"].factorize(by, sort=True)
        name = getattr(by, "name", None)
        of_rows, labels = per_row(of_rows, table, "by"), sys.modules["pandas"].Index(labels)
        labels = labels if name is None else labels.rename(name)
    else:
        of_rows, labels = _factorised(by, table)
    if unlabelled := np.count_nonzero(of_rows < 0):
        if unlabelled == table.n:
            raise ValueError("by holds no label, only nulls")
        warn(f"left out {unlabelled} of {table.n} rows of X, whose label in by is null")
    return Groups(of_rows, labels)


def _factorised(by: Any, table: Table) -> tuple[NDArray[np.intp], np.ndarray]:
    if isinstance(by, str):
        raise TypeError(f"by must hold a label for each row, not a name; try X.groupby({by!r})")
    given = per_row(np.asarray(by), table, "by")
    if given.dtype.kind == "U" and isinstance(by, list | tuple) and "nan" in given:
        # NumPy turns a NaN among words into a word.
        given = np.asarray(by, dtype=object).ravel()
    of_rows = np.full(table.n, -1, np.intp)
    try:
        known = (given == given) & ~np.ravel(np.ma.getmask(by))
        if given.dtype.kind == "O":
            known &= np.not_equal(given, np.array(None))
        labels, of_rows[known] = np.unique(given[known], return_inverse=True)
    except TypeError as error:
        raise TypeError(f"by must hold labels of one kind, which can be sorted: {error}") from error
    return of_rows, labels
