"""Take nested updates apart, hold each to the majority's layout, and put a result together."""

import reprlib
import sys
import zlib
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from robustcore._input.arrays import real_array
from robustcore._input.libraries import is_instance

Path = tuple[Hashable, ...]
Labels = tuple[tuple[Hashable, ...], ...]
T = TypeVar("T")

# Deeper than any model, and it stops a container that holds itself.
DEEPEST = 32


class Malformed(Exception):
    """Why a client is dropped."""


class Leaf(NamedTuple):
    """The form in which an array came."""

    kind: type
    dtype: np.dtype
    #: NumPy has no bfloat16, so `dtype` alone does not say what a tensor held.
    tensor_dtype: Any = None
    #: For each axis of a Series or a frame, its labels.
    labels: Labels = ()

    def align(self, cells: np.ndarray, labels: Labels, path: Path) -> np.ndarray:
        """`cells`, whose axes carry `labels`, in the order of this form's labels."""
        if labels == self.labels:
            return cells
        if _label_sets(labels) != _label_sets(self.labels):
            raise Malformed(f"{_name(path)} is not labelled as most clients' is")
        for axis, (own, wanted) in enumerate(zip(labels, self.labels, strict=True)):
            if own != wanted:
                places = {label: k for k, label in enumerate(own)}
                if len(places) < len(own):
                    raise Malformed(f"{_name(path)} repeats labels, in another order")
                cells = cells.take([places[label] for label in wanted], axis)
        return cells

    def convert(self, cells: np.ndarray, path: Path) -> np.ndarray:
        """`cells`, safe to mix with others of this form. Only floats may lose digits."""
        if cells.dtype == self.dtype and self.tensor_dtype is None:
            return cells
        with np.errstate(all="ignore"):
            cast = cells.astype(self.dtype, copy=False)
        if self.dtype.kind != "f":
            fits = cast is cells or np.array_equal(cast, cells)
        elif self.tensor_dtype is not None and self.tensor_dtype.itemsize < self.dtype.itemsize:
            fits = bool(self.wrap(cast).isfinite().all())
        else:
            fits = cast is cells or bool(np.isfinite(cast).all())
        if not fits:
            raise Malformed(f"{_name(path)} does not fit in {self.tensor_dtype or self.dtype}")
        return cast

    def wrap(self, cells: np.ndarray) -> Any:
        """A copy of `cells` in this form."""
        array = np.array(cells, self.dtype)
        if self.tensor_dtype is not None:
            return sys.modules["torch"].from_numpy(array).to(self.tensor_dtype)
        if self.kind is np.ndarray:
            return array
        if self.labels:
            return self.kind(array, *map(sys.modules["pandas"].Index, map(list, self.labels)))
        return array[()] if self.kind is np.generic else array.item()


class Branch(NamedTuple):
    """A container, without its numbers."""

    kind: Any
    children: tuple[tuple[Hashable, "Branch | Leaf"], ...]


@dataclass(frozen=True)
class Update:
    """One client's arrays, by their place in its containers."""

    form: Branch | Leaf
    arrays: dict[Path, np.ndarray]

    @classmethod
    def read(cls, update: object) -> "Update":
        if isinstance(update, Malformed):
            raise update
        arrays: dict[Path, np.ndarray] = {}
        return cls(_take_apart(update, (), arrays), arrays)

    @cached_property
    def leaves(self) -> dict[Path, Leaf]:
        return dict(_leaves(self.form))

    def shapes(self) -> frozenset[tuple[Path, tuple[int, ...], Hashable]]:
        return frozenset(
            (path, self.arrays[path].shape, _label_sets(leaf.labels))
            for path, leaf in self.leaves.items()
        )


class Layout:
    """The keys, shapes, order and types that most clients sent, so that no one client sets them."""

    def __init__(self, updates: Iterable[Update]) -> None:
        shaped = [(update.shapes(), update) for update in updates]
        shapes = commonest(shapes for shapes, _ in shaped)
        fitting = [update for own, update in shaped if own == shapes]
        leaves = [update.leaves for update in fitting]
        self.form = commonest(update.form for update in fitting)
        self.shapes = {path: shape for path, shape, _ in shapes}
        self.leaves = {
            path: commonest(own[path] for own in leaves) for path, _ in _leaves(self.form)
        }

    def conform(self, update: Update) -> list[np.ndarray]:
        """The update's arrays, in this layout's order and dtypes."""
        for path in self.leaves:
            if path not in update.arrays:
                raise Malformed(f"{_name(path)} is missing")
        for path, cells in update.arrays.items():
            if path not in self.shapes:
                raise Malformed(f"{_name(path)} is unexpected")
            if cells.shape != self.shapes[path]:
                raise Malformed(f"{_name(path)} has shape {cells.shape}, not {self.shapes[path]}")
        own = update.leaves
        return [
            leaf.convert(leaf.align(update.arrays[path], own[path].labels, path), path)
            for path, leaf in self.leaves.items()
        ]

    def names(self) -> list[str]:
        return [_name(path) for path in self.leaves]

    def signatures(self) -> list[str]:
        """For each array, text that stays the same for as long as its cells mean the same."""
        return [
            f"{path!r} {self.shapes[path]} {zlib.crc32(repr(leaf.labels).encode())}"
            for path, leaf in self.leaves.items()
        ]

    def build(self, arrays: Iterable[np.ndarray]) -> Any:
        """The inverse of `conform`."""
        pairs = zip(self.leaves.values(), arrays, strict=True)
        return _put_together(self.form, (leaf.wrap(cells) for leaf, cells in pairs))


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _label_sets(labels: Labels) -> tuple[frozenset[Hashable], ...]:
    return tuple(map(frozenset, labels))


def _take_apart(value: Any, path: Path, arrays: dict[Path, np.ndarray]) -> Branch | Leaf:
    if len(path) > DEEPEST:
        raise Malformed(f"update is nested more than {DEEPEST} deep")
    if type(value) is np.ndarray:
        arrays[path] = cells = _finite_cells(value, path)
        return Leaf(np.ndarray, cells.dtype)
    kind: type
    items: Iterable[tuple[Hashable, object]]
    if isinstance(value, Mapping):
        kind, items = OrderedDict if isinstance(value, OrderedDict) else dict, value.items()
    elif isinstance(value, list | tuple):
        kind, items = type(value), enumerate(value)
    else:
        arrays[path] = cells = _finite_cells(value, path)
        if is_instance(value, "torch", "Tensor"):
            return Leaf(object, cells.dtype, value.dtype)
        if is_instance(value, "pandas", "Series", "DataFrame"):
            kind = getattr(sys.modules["pandas"], "Series" if value.ndim == 1 else "DataFrame")
            return Leaf(kind, cells.dtype, labels=tuple(map(tuple, value.axes)))
        if is_instance(value, "polars", "DataFrame"):
            labels = tuple(range(len(value))), tuple(value.columns)
            return Leaf(np.ndarray, cells.dtype, labels=labels)
        kinds = (kind for kind in (np.generic, int, float) if isinstance(value, kind))
        return Leaf(next(kinds, np.ndarray), cells.dtype)
    children = ((key, _take_apart(child, (*path, key), arrays)) for key, child in items)
    return Branch(kind, tuple(children))


def _finite_cells(value: Any, path: Path) -> np.ndarray:
    if value is None:
        raise Malformed(f"{_name(path)} is None")
    try:
        # Naming the array costs more than checking a small one.
        plain = type(value) is np.ndarray and value.dtype.kind in "biuf"
        cells = value if plain else real_array(value, _name(path))
    except (TypeError, ValueError) as error:
        raise Malformed(str(error)) from error
    if not np.isfinite(cells).all():
        raise Malformed(f"{_name(path)} holds NaN, infinity or a masked cell")
    return cells


def _leaves(form: Branch | Leaf, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(form, Leaf):
        yield path, form
    else:
        for key, child in form.children:
            yield from _leaves(child, (*path, key))


def _put_together(form: Branch | Leaf, values: Iterator[Any]) -> Any:
    if isinstance(form, Leaf):
        return next(values)
    children = {key: _put_together(child, values) for key, child in form.children}
    if issubclass(form.kind, dict):
        return form.kind(children)
    return getattr(form.kind, "_make", form.kind)(children.values())


_keys = reprlib.Repr()
_keys.maxstring = 120


def _name(path: Path) -> str:
    return "update" + "".join(f"[{_keys.repr(key)}]" for key in path)
