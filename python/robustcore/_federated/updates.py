"""Take nested updates apart, hold each to the majority's layout, and put a result together."""

import cmath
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
    #: If any cell is infinite, the sign of each such cell and 0 for the others.
    infinities: bytes = b""

    @property
    def real_dtype(self) -> np.dtype:
        return np.empty(0, self.dtype).real.dtype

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
        if cells.dtype.kind == "c" != self.dtype.kind:
            raise Malformed(f"{_name(path)} is complex, and most clients' is real")
        with np.errstate(all="ignore"):
            cast = cells.astype(self.dtype, copy=False)
        if self.dtype.kind not in "fc":
            fits = cast is cells or np.array_equal(cast, cells)
        elif self.tensor_dtype is not None and self.tensor_dtype.itemsize < self.dtype.itemsize:
            fits = np.array_equal(self.wrap(cast).isfinite(), np.isfinite(cells))
        else:
            fits = cast is cells or np.array_equal(np.isfinite(cast), np.isfinite(cells))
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
        """A client's arrays, in this layout's order and dtypes, as flat, real and finite cells."""
        arrays = []
        for path, leaf, cells in self._aligned(update):
            cells = _flat(leaf.convert(cells, path))
            if leaf.infinities or update.leaves[path].infinities:
                if _infinities(cells) != leaf.infinities:
                    raise Malformed(f"{_name(path)} differs from most clients' in its infinities")
                cells = np.where(np.isinf(cells), 0, cells)
            arrays.append(cells)
        return arrays

    def adopt(self, update: Update) -> list[np.ndarray]:
        """As `conform`, for the server's own model, which keeps its infinities.

        A plain average may have left its counters as fractions.
        """
        arrays = []
        for path, leaf, cells in self._aligned(update):
            if cells.dtype.kind == "f" and leaf.dtype.kind in "biu":
                cells = np.rint(cells)
            arrays.append(_flat(leaf.convert(cells, path)))
        return arrays

    def _aligned(self, update: Update) -> Iterator[tuple[Path, Leaf, np.ndarray]]:
        for path in self.leaves:
            if path not in update.arrays:
                raise Malformed(f"{_name(path)} is missing")
        for path, cells in update.arrays.items():
            if path not in self.shapes:
                raise Malformed(f"{_name(path)} is unexpected")
            if cells.shape != self.shapes[path]:
                raise Malformed(f"{_name(path)} has shape {cells.shape}, not {self.shapes[path]}")
        own = update.leaves
        for path, leaf in self.leaves.items():
            yield path, leaf, leaf.align(update.arrays[path], own[path].labels, path)

    def real_shapes(self) -> list[tuple[int, ...]]:
        """The two parts of a complex number are a last axis."""
        leaves = self.leaves.items()
        return [self.shapes[path] + (2,) * (leaf.dtype.kind == "c") for path, leaf in leaves]

    def names(self) -> list[str]:
        return [_name(path) for path in self.leaves]

    def signatures(self) -> list[str]:
        """For each array, text that stays the same for as long as its cells mean the same."""
        return [
            f"{path!r} {shape} {zlib.crc32(repr(leaf.labels).encode())}"
            for (path, leaf), shape in zip(self.leaves.items(), self.real_shapes(), strict=True)
        ]

    def finished(self, arrays: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Flat cells in the clients' precision, with the infinities that `conform` took out."""
        finished = []
        for leaf, cells in zip(self.leaves.values(), arrays, strict=True):
            cells = cells.astype(leaf.real_dtype)
            if leaf.infinities:
                signs = np.frombuffer(leaf.infinities, np.int8)
                cells[signs > 0], cells[signs < 0] = np.inf, -np.inf
            finished.append(cells)
        return finished

    def build(self, arrays: Iterable[np.ndarray]) -> Any:
        """An update in this layout, from flat cells."""
        wrapped = (
            leaf.wrap(
                cells.astype(leaf.real_dtype, copy=False)
                .view(leaf.dtype)
                .reshape(self.shapes[path])
            )
            for (path, leaf), cells in zip(self.leaves.items(), arrays, strict=True)
        )
        return _put_together(self.form, wrapped)


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _label_sets(labels: Labels) -> tuple[frozenset[Hashable], ...]:
    return tuple(map(frozenset, labels))


def _take_apart(value: Any, path: Path, arrays: dict[Path, np.ndarray]) -> Branch | Leaf:
    if len(path) > DEEPEST:
        raise Malformed(f"update is nested more than {DEEPEST} deep")
    kind: type
    items: Iterable[tuple[Hashable, object]]
    if type(value) is np.ndarray or not isinstance(value, Mapping | list | tuple):
        arrays[path] = cells = _cells(value, path)
        leaf = _leaf(value, cells.dtype)
        # The sum of squares is the quicker test, but can overflow.
        if cmath.isfinite(np.vdot(cells, cells)) or np.isfinite(cells).all():
            return leaf
        if np.isnan(cells).any():
            raise Malformed(f"{_name(path)} holds NaN or a masked cell")
        return leaf._replace(infinities=_infinities(_flat(cells)))
    if isinstance(value, Mapping):
        kind, items = OrderedDict if isinstance(value, OrderedDict) else dict, value.items()
    else:
        kind, items = type(value), enumerate(value)
    children = ((key, _take_apart(child, (*path, key), arrays)) for key, child in items)
    return Branch(kind, tuple(children))


def _leaf(value: Any, dtype: np.dtype) -> Leaf:
    if type(value) is np.ndarray:
        return Leaf(np.ndarray, dtype)
    if is_instance(value, "torch", "Tensor"):
        return Leaf(object, dtype, value.dtype)
    if is_instance(value, "pandas", "Series", "DataFrame"):
        kind = getattr(sys.modules["pandas"], "Series" if value.ndim == 1 else "DataFrame")
        return Leaf(kind, dtype, labels=tuple(map(tuple, value.axes)))
    if is_instance(value, "polars", "DataFrame"):
        return Leaf(np.ndarray, dtype, labels=(tuple(range(len(value))), tuple(value.columns)))
    kinds = (kind for kind in (np.generic, int, float, complex) if isinstance(value, kind))
    return Leaf(next(kinds, np.ndarray), dtype)


def _cells(value: Any, path: Path) -> np.ndarray:
    if value is None:
        raise Malformed(f"{_name(path)} is None")
    # Naming the array costs more than checking a small one.
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return value
    try:
        if not _is_complex(value):
            return real_array(value, _name(path))
        real, imaginary = (real_array(part, _name(path)) for part in (value.real, value.imag))
    except (TypeError, ValueError, RuntimeError) as error:
        raise Malformed(str(error)) from error
    cells = real.astype(np.promote_types(real.dtype, np.complex64))
    cells.imag = imaginary
    return cells


def _is_complex(value: Any) -> bool:
    if is_instance(value, "torch", "Tensor"):
        return value.is_complex()
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return isinstance(value, complex) or (kind == "c" and hasattr(value, "imag"))


def _flat(cells: np.ndarray) -> np.ndarray:
    flat = cells.ravel()
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def _infinities(cells: np.ndarray) -> bytes:
    signs = (cells == np.inf).astype(np.int8) - (cells == -np.inf)
    return signs.tobytes() if signs.any() else b""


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
