"""The number that every stored state carries, and the way from an older one to today's."""

import functools
import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

#: Raise it in the first change after a release that alters what any class stores.
FORMAT = 3
#: The entry of a state that holds its format. Formats 1 and 2 have none.
FORMAT_KEY = "robustcore_format"

State: TypeAlias = dict[str, Any]
Migration: TypeAlias = Callable[[State], None]

_MIGRATIONS: defaultdict[tuple[str, int], list[Migration]] = defaultdict(list)


def migration(*kinds: str, to: int) -> Callable[[Migration], Migration]:
    """Register a function that changes, in place, a state of the format before `to`.

    Formats 1 and 2 cannot be told apart, so a migration to 2 must leave a state of format 2 alone.
    """

    def register(function: Migration) -> Migration:
        for kind in kinds:
            _MIGRATIONS[kind, to].append(function)
        return function

    return register


def migrated(kind: str, state: State) -> State:
    """A copy of `state` in today's format, without its number."""
    state = dict(state)
    found = state.pop(FORMAT_KEY, 1)
    require_known(kind, found)
    for to in range(found + 1, FORMAT + 1):
        load_migrations()
        for function in _MIGRATIONS[kind, to]:
            function(state)
    return state


def require_known(kind: str, found: int) -> None:
    if found > FORMAT:
        raise ValueError(
            f"this {kind} was stored in format {found} by a newer robustcore, and this one reads "
            f"formats up to {FORMAT}; upgrade robustcore to open it"
        )


@functools.cache
def load_migrations() -> None:
    """Import every file in `migrations/`, which only those who open an old state pay for."""
    package = importlib.import_module("robustcore._stored.migrations")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
