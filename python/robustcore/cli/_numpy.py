"""Read a .npy or .npz file."""

from tokenize import TokenError
from typing import IO

import numpy as np

from robustcore._input.table import as_table
from robustcore.cli._sheet import Request, Sheet


def read_array(file: str | IO[bytes], name: str | None, request: Request) -> Sheet:
    """A file that is given by its name is mapped."""
    array = _load(file, name)
    if np.ndim(array) == 0:
        raise ValueError("the array has no rows")
    X = as_table(array, name="the array").view()
    names = list(map(str, range(X.shape[1])))
    chosen = request.select(names, {})
    # Taking columns copies, so leave a mapped file whole if that will do.
    whole = chosen.used == list(range(len(names)))
    labels = {names[j]: X[:, j].tolist() for j in chosen.labels}
    return Sheet([names[j] for j in chosen.used], X if whole else X[:, chosen.used], labels)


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
