"""Other libraries' objects, recognised without importing those libraries."""

import sys
from typing import Any

_PLAIN = ("builtins", "numpy")


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    if (loaded := sys.modules.get(module)) is not None:
        for name in classes:  # `any` would double the cost, which every small call pays
            if isinstance(value, getattr(loaded, name, ())):
                return True
    return False


def is_sparse(value: object) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_dask(value: object) -> bool:
    return is_instance(value, "dask.array", "Array")


def is_dask_frame(value: object) -> bool:
    return is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_pandas(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def is_plain(kind: type) -> bool:
    """Whether a type is Python's or NumPy's own, and so holds no labels."""
    return kind.__module__.partition(".")[0] in _PLAIN


def narwhals() -> Any:
    """narwhals takes as long to import as this package, so only a foreign object pays for it."""
    import narwhals.stable.v2

    return narwhals.stable.v2


def as_narwhals(value: Any) -> Any:
    """A frame, a lazy frame or a series of any library as narwhals' own, and else None."""
    if is_plain(type(value)):
        return None
    if is_instance(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    elif is_instance(value, "pyarrow", "RecordBatch", "RecordBatchReader"):
        value = sys.modules["pyarrow"].table(value)
    elif is_instance(value, "pyarrow.dataset", "Dataset", "Scanner"):
        value = value.to_table()
    nw = narwhals()
    found = nw.from_native(value, pass_through=True, allow_series=True)
    return found if isinstance(found, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def as_series(value: Any) -> Any:
    """A series of any library as narwhals' own, and else None."""
    found = as_narwhals(value)
    return found if found is not None and isinstance(found, narwhals().Series) else None


def decoded(series: Any) -> Any:
    """An Arrow dictionary as its values, since PyArrow gives its nulls a value in NumPy."""
    native = series.to_native()
    if not is_instance(getattr(native, "type", None), "pyarrow", "DictionaryType"):
        return series
    return as_narwhals(native.cast(native.type.value_type)).alias(series.name)
