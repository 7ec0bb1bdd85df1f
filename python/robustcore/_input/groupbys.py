"""A group-by of pandas, Polars, Arrow or Dask, as the columns that it averages and their groups.

narwhals makes group-bys but cannot open one, so each library has a few lines here.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from robustcore._input.groups import Groups
from robustcore._input.labels import from_keys
from robustcore._input.libraries import as_narwhals, is_instance

Opener: TypeAlias = Callable[[Any], tuple[Any, Groups]]

_SIZE = "robustcore: rows in the group"


def opener_for(X: Any) -> Opener | None:
    """The function that opens `X`, if it is a group-by."""
    if is_instance(X, "pandas.api.typing", "DataFrameGroupBy", "SeriesGroupBy"):
        return _from_pandas
    if is_instance(X, "pandas.api.typing", "Resampler"):
        raise TypeError("X cannot be a resampler; pass frame.groupby(pandas.Grouper(freq=...))")
    if is_instance(X, "pandas.api.typing", "Rolling", "Expanding"):
        raise TypeError("X cannot be a moving window; call its apply(robust_mean, raw=True)")
    if not type(X).__name__.endswith("GroupBy"):
        return None
    library = type(X).__module__.partition(".")[0]
    if library == "polars":
        plain = type(X).__name__ == "GroupBy" and not getattr(X, "predicates", None)
        return _from_polars if plain else from_polars_query
    return {"pyarrow": _from_arrow, "dask": _from_dask, "dask_expr": _from_dask}.get(library)


def _from_pandas(grouped: Any) -> tuple[Any, Groups]:
    return grouped.shift(0), _pandas_groups(grouped)


def _pandas_groups(grouped: Any) -> Groups:
    indexed = copy.copy(grouped)
    indexed.as_index = True
    sizes, numbers = indexed.size(), grouped.ngroup().fillna(-1).to_numpy(np.intp) + 1
    # `ngroup` passes over some groups that have no rows, and `size` over none.
    filled = np.flatnonzero(sizes)
    if sizes.index.nlevels > 1 and not grouped.observed:
        # pandas 2 also reorders the groups when it adds the empty ones.
        indexed.observed = True
        met = indexed.size()
        place = {key: k for k, key in enumerate(_hashable_keys(sizes.index))}
        filled = np.array([place[key] for key in _hashable_keys(met.index[met > 0])], np.intp)
    counts = np.bincount(numbers)
    places = np.full(len(counts), -1, np.intp)
    places[1:][counts[1:] > 0] = filled
    return Groups(places[numbers], sizes.index, key_columns=not grouped.as_index)


def _hashable_keys(index: Any) -> list[tuple]:
    """With None for every null, since NaN equals nothing."""
    keys = index.to_frame(index=False, allow_duplicates=True).astype(object)
    return list(map(tuple, keys.where(keys.notna(), None).to_numpy()))


def _from_polars(grouped: Any) -> tuple[Any, Groups]:
    keys = as_narwhals(grouped.df.select(*grouped.by, **grouped.named_by))
    values = grouped.df.drop(keys.columns, strict=False)
    return values, Groups(*from_keys(keys, sort=not grouped.maintain_order))


def from_polars_query(grouped: Any) -> tuple[Any, Groups]:
    """A lazy, filtered or windowed group-by gives only each group's rows, not where they stood."""
    polars = sys.modules["polars"]
    lists = grouped.agg(polars.len().alias(_SIZE), polars.all()).lazy().collect()
    split = lists.columns.index(_SIZE)
    keys, values = lists.columns[:split], lists.columns[split + 1 :]
    lists = lists.sort(keys, nulls_last=True, maintain_order=True)
    of_rows = np.repeat(np.arange(len(lists)), lists[_SIZE].to_numpy())
    rows = lists.filter(polars.col(_SIZE) > 0).select(polars.col(values).explode())
    return rows, Groups(of_rows, as_narwhals(lists.select(keys)))


def _from_arrow(grouped: Any) -> tuple[Any, Groups]:
    table = as_narwhals(grouped._table)
    return table.drop(grouped.keys).to_native(), Groups(*from_keys(table.select(grouped.keys)))


def _from_dask(grouped: Any) -> tuple[Any, Groups]:
    """Only the keys come to the client, where pandas numbers them."""
    import dask

    frame, pandas = grouped.obj, sys.modules["pandas"]
    by = grouped.by if isinstance(grouped.by, list) else [grouped.by]
    keys = [
        pandas.Series(key).reset_index(drop=True)
        for key in dask.compute(*(_dask_key(frame, key) for key in by))
    ]
    options = {"sort": grouped.sort is not False, "dropna": grouped.dropna is not False}
    local = keys[0].groupby(keys, observed=bool(grouped.observed), **options)
    averaged = grouped._meta.shift(0)
    if frame.ndim == 2:
        frame = frame[averaged.name if averaged.ndim == 1 else list(averaged.columns)]
    return frame, _pandas_groups(local)


def _dask_key(frame: Any, key: Any) -> Any:
    if hasattr(key, "compute"):
        return key
    if hasattr(key, "_meta"):  # an expression, which the frame's own module can wrap
        return sys.modules[type(frame).__module__].new_collection(key)
    if callable(key):
        return frame.index.map(key)
    return frame[key] if frame.ndim == 2 and key in frame.columns else frame.index
