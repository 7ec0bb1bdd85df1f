"""Other libraries' objects, recognised without importing those libraries."""

import sys


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, kind, ())) for kind in classes)


def is_sparse(value: object) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_dask(value: object) -> bool:
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)
