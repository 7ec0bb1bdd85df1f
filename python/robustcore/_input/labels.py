"""Labels of any kind as numbers: each row's place among the sorted labels, or -1 for a null."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robustcore._input.libraries import (
    as_narwhals,
    as_series,
    decoded,
    is_dask,
    is_dask_frame,
    is_instance,
    narwhals,
)
from robustcore._input.numbers import has_mask, is_missing, under_mask

Places: TypeAlias = NDArray[np.intp]

# Integers are counted, not sorted, if they span at most this many values for each row.
_DENSE_SPAN = 4


def factorised(by: Any) -> tuple[Places, Any]:
    """The places, in the shape of `by`, and the labels: an array, a pandas index or a frame."""
    if type(by) is np.ndarray:
        return _from_array(by)
    if is_dask(by) or is_dask_frame(by) or is_instance(by, "dask.dataframe", "Index"):
        return factorised(by.compute())
    if is_instance(by, "pandas", "Series", "Index") or is_instance(
        by, "pandas.api.extensions", "ExtensionArray"
    ):
        pandas = sys.modules["pandas"]
        places, labels = pandas.factorize(by, sort=True)
        labels, name = pandas.Index(labels), getattr(by, "name", None)
        return places, labels if name is None else labels.rename(name)
    if (series := as_series(by)) is not None:
        ranks = _ranks(series)
        if series.dtype.is_float():
            ranks[np.isnan(series.to_numpy())] = -1
        places, distinct = _from_array(ranks, ranks >= 0)
        return places, series.to_frame()[first_rows(places, len(distinct))]
    if has_mask(by):
        cells, masked = under_mask(by)
        return _from_array(cells, ~masked)
    # NumPy would make a word of a NaN among words, and round large integers beside one.
    mixed = isinstance(by, list | tuple) and len(set(map(type, by))) > 1
    return _from_array(np.asarray(by, dtype=object if mixed else None))


def from_keys(keys: Any, sort: bool = True) -> tuple[Places, Any]:
    """`factorised` for the rows of a narwhals frame. A null is a key too, and sorts last."""
    places, count = np.zeros(len(keys), np.intp), 1
    for key in keys.iter_columns():
        ranks = _ranks(key)
        null = ranks.max(initial=0) + 1
        places, distinct = _from_array(places * (null + 1) + np.where(ranks < 0, null, ranks))
        count = len(distinct)
    first = first_rows(places, count)
    if not sort:
        places, first = np.argsort(np.argsort(first))[places], np.sort(first)
    return places, keys[first]


def first_rows(places: Places, count: int) -> Places:
    first = np.full(count + 1, len(places), np.intp)
    np.minimum.at(first, places, np.arange(len(places)))
    return first[:count]


def _ranks(series: Any) -> Places:
    """Numbers from 0 that sort as the labels do in their own library, with -1 for a null."""
    native = series.to_native()
    if getattr(getattr(native, "type", None), "ordered", False):  # an Arrow dictionary
        series = as_narwhals(native.unify_dictionaries().combine_chunks().indices)
    if series.null_count() == len(series):
        return np.full(len(series), -1, np.intp)
    series, nw = decoded(series), narwhals()
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        return _from_array(series.fill_null(0).to_numpy(), ~series.is_null().to_numpy())[0]
    if series.dtype == nw.String:
        # A rank would sort every row, where only the distinct labels need it.
        labels = series.drop_nulls().unique().sort()
        series = series.replace_strict(
            labels.to_list(), range(1, len(labels) + 1), return_dtype=nw.Int64
        )
    else:
        series = series.rank("dense")
    return series.fill_null(0).to_numpy().astype(np.intp) - 1


def _from_array(given: np.ndarray, known: np.ndarray | None = None) -> tuple[Places, np.ndarray]:
    if given.dtype.kind not in "biuOSTU":
        known = (given == given) & (True if known is None else known)
    if known is not None and not known.all():
        places = np.full(given.shape, -1, np.intp)
        places[known], labels = _from_array(given[known])
        return places, labels
    numbered = dict.fromkeys("iu", _from_integers) | dict.fromkeys("OSTU", _from_objects)
    places, labels = numbered.get(given.dtype.kind, _by_sorting)(given.ravel())
    return places.reshape(given.shape), labels


def _by_sorting(given: np.ndarray) -> tuple[Places, np.ndarray]:
    labels, places = np.unique(given, return_inverse=True)
    return places, labels


def _from_integers(given: np.ndarray) -> tuple[Places, np.ndarray]:
    low, high = (int(given.min()), int(given.max())) if given.size else (0, 0)
    if high - low >= _DENSE_SPAN * given.size or high > sys.maxsize:
        return _by_sorting(given)
    offsets = np.subtract(given, low, dtype=np.intp, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[offsets] = True
    labels = (np.flatnonzero(present) + low).astype(given.dtype)
    return offsets if len(labels) == len(present) else (present.cumsum() - 1)[offsets], labels


def _from_objects(given: np.ndarray) -> tuple[Places, np.ndarray]:
    """Text comes here too: hashing it is faster than sorting it."""
    first: dict[Any, int] = {}
    try:
        of_rows = np.fromiter(map(first.setdefault, given.tolist(), range(len(given))), np.intp)
        labels = sorted(label for label in first if not is_missing(label))
    except TypeError as error:
        raise TypeError(f"by must hold labels of one kind, which can be sorted: {error}") from error
    examples = np.fromiter(map(first.get, labels), np.intp, len(labels))
    places = np.full(len(given), -1, np.intp)
    places[examples] = np.arange(len(labels))
    return places[of_rows], given[examples]
