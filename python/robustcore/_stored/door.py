"""What a pickle holds: `robustcore.restore`, a kind, a format and a dict. Never a file's name."""

import dataclasses
import importlib
from typing import Any, ClassVar, TypeVar

import numpy as np

from robustcore._stored.formats import (
    FORMAT,
    FORMAT_KEY,
    State,
    load_migrations,
    migrated,
    require_known,
)
from robustcore._stored.positional import named_fields

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, Any] = {}


def _register(cls: type, kind: str | None) -> str:
    package = cls.__module__.split(".")[1]
    kind = kind or (cls.__name__ if package.startswith("_") else f"{package}.{cls.__name__}")
    if _CLASSES.get(kind, cls).__module__ != cls.__module__:
        raise TypeError(f"{_CLASSES[kind]} is already stored as {kind}")
    _CLASSES[kind] = cls
    return kind


class Stored:
    """The first base of every class that can end up in a user's pickle.

    Its kind is its public path within the package, such as ``MeanFit`` or ``sklearn.Sever``. A
    private part may choose one: ``class Rule(Stored, kind="ScoreRule")``. A released kind is
    never changed.
    """

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("robustcore."):
            cls._kind = _register(cls, kind)

    def _state(self) -> State:
        """What is stored: a dataclass's fields, or else the attributes."""
        if dataclasses.is_dataclass(self):
            return {field.name: vars(self).get(field.name) for field in dataclasses.fields(self)}
        return dict(super().__getstate__() or {})  # type: ignore[call-overload]

    def _restore(self, state: State) -> None:
        """Take on a state of today's format. A dataclass field that it lacks gets its default."""
        if dataclasses.is_dataclass(self):
            state = _defaults(self) | state
        # scikit-learn's estimators check their own version here.
        getattr(super(), "__setstate__", vars(self).update)(state)

    def __getstate__(self) -> State:
        return {**self._state(), FORMAT_KEY: FORMAT}

    def __setstate__(self, state: State | list) -> None:
        named = state if isinstance(state, dict) else named_fields(self._kind, state)
        self._restore(migrated(self._kind, named))

    def __reduce__(self) -> tuple:
        subclass = () if type(self) is _CLASSES[self._kind] else (type(self),)
        return restore, (self._kind, FORMAT, *subclass), self.__getstate__()


class Frozen(Stored):
    """A stored dataclass whose arrays are read-only."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.__post_init__()


def stored_tuple(cls: _Class) -> _Class:
    """`Stored` for a named tuple, which can have no base."""
    kind = _register(cls, None)

    def reduced(self: Any) -> tuple:
        subclass = None if type(self) is cls else type(self)
        return restore, (kind, FORMAT, subclass, {**self._asdict(), FORMAT_KEY: FORMAT})

    cls.__reduce__ = reduced  # type: ignore[assignment, method-assign]
    return cls


def restore(
    kind: str, format: int, subclass: type | None = None, fields: State | None = None
) -> Any:
    """What `pickle` calls to open any object of this package. Programs have no need of it.

    Examples
    --------
    >>> import pickle
    >>> from robustcore import fit_mean
    >>> float(pickle.loads(pickle.dumps(fit_mean([1.0, 2.0, 3.0]))).mean)
    2.0
    """
    require_known(kind, format)
    cls: Any = subclass or class_of(kind)
    return cls.__new__(cls, **({} if fields is None else migrated(kind, fields)))


restore.__module__ = "robustcore"


def class_of(kind: str) -> Any:
    if kind not in _CLASSES and "." in kind:
        importlib.import_module(f"robustcore.{kind.partition('.')[0]}")
    if kind not in _CLASSES:
        load_migrations()  # classes that only old states need live there
    if kind not in _CLASSES:
        raise ValueError(f"this robustcore has no {kind}; upgrade robustcore to open it")
    return _CLASSES[kind]


def _defaults(instance: Any) -> State:
    found = {}
    for field in dataclasses.fields(instance):
        if field.default_factory is not dataclasses.MISSING:
            found[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            found[field.name] = field.default
    return found
