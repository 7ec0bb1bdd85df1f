"""A stored object as an ``.npz`` file of arrays and JSON, which opens without unpickling."""

import json
import os
import zipfile
from typing import Any, TypeVar

import numpy as np

from robustcore._common.files import replacing
from robustcore._stored.door import Stored

_Object = TypeVar("_Object", bound=Stored)


def save(stored: Stored, path: str | os.PathLike[str], noun: str) -> None:
    """Whole or not at all. `noun` says what the user's own names in the state belong to."""

    def plain(name: object) -> object:
        if isinstance(name, np.number | np.bool_):
            return name.item()
        raise TypeError(
            f"cannot save the {noun} {name!r}: names must be text, numbers or tuples of them; "
            "pickle takes other names"
        )

    state = stored.__getstate__()
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    rest = json.dumps({key: state[key] for key in state if key not in arrays}, default=plain)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays, json=np.array(rest.encode()))  # type: ignore[arg-type]


def load(blank: _Object, path: str | os.PathLike[str], what: str) -> _Object:
    """`blank`, with the state that `save` wrote. Tuples have become lists."""
    try:
        with zipfile.ZipFile(path) as file:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(file.open(name))
                for name in file.namelist()
            }
        state = json.loads(arrays.pop("json").item())
        blank.__setstate__(arrays | state)
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot load {what} from {path}: {cause}") from error
    return blank


def hashable(name: Any) -> Any:
    """A name as it was before JSON turned its tuples into lists."""
    return tuple(map(hashable, name)) if isinstance(name, list) else name
