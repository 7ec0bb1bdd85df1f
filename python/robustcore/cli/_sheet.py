"""A file's table, and the choice of its columns."""

import difflib
import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

MOST_COLUMNS = 100_000
_LONGEST_NAME = 40
_ENTRY = re.compile(r"(\[\d+\])+$")


@dataclass
class Sheet:
    """Named columns of numbers, and what else the file held."""

    names: list[str]
    X: np.ndarray
    #: The cells of the text columns and the excluded ones, which identify rows in outputs.
    labels: dict[str, list] = field(default_factory=dict)
    #: The columns that were left out unasked, with the reason.
    skipped: dict[str, str] = field(default_factory=dict)
    #: Decisions of the reader that the user should know of.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Selection:
    """Which columns to read as numbers, by position."""

    used: list[int]
    labels: list[int]
    skipped: dict[str, str]


@dataclass(frozen=True)
class Request:
    """The columns that the user asked for."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    #: A column to read whatever the others say. It comes last.
    weight: str | None = None
    #: The names of another table's columns, to be read in place of `columns`.
    like: Sequence[str] = ()

    def select(self, names: Sequence[str], unfit: dict[int, str], advice: str = "") -> Selection:
        """`unfit` says why some columns would be skipped by default."""
        excluded, weight = matches(names, self.exclude), _weight(names, self.weight)
        chosen: Iterable[int] = matches(names, self.columns) or range(len(names))
        if like := {_stem(name) for name in self.like}:
            chosen = [j for j, name in enumerate(names) if _stem(name) in like]
            advice = f"; the table has {', '.join(map(repr, self.like[:8]))}"
        wanted = [j for j in chosen if j not in excluded and j not in weight]
        skipped = {} if self.columns or like else {j: unfit[j] for j in wanted if j in unfit}
        used = [j for j in wanted if j not in skipped]
        reasons = {names[j]: why for j, why in skipped.items()}
        if not used:
            found = f": found {listed(reasons)}" if reasons else " is left"
            raise ValueError(f"no column of numbers{found}{advice}")
        return Selection(used + weight, sorted({*unfit, *excluded} - {*used, *weight}), reasons)


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"{columns:,} columns are more than the {MOST_COLUMNS:,} that can be read from this "
            "format; save the table as .npy"
        )


def shortened(name: str) -> str:
    """`name` for a terminal. Long names tend to differ at one end, so the middle goes."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}...{name[2 - half :]}"


def listed(skipped: dict[str, str], most: int = 8) -> str:
    names = [f"{shortened(name)} ({why})" for name, why in skipped.items()]
    more = [f"and {len(names) - most} more"] if len(names) > most else []
    return ", ".join(names[:most] + more)


def distinct(names: Iterable[str]) -> list[str]:
    """`names`, with a count after each repeat."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        while seen[name]:
            seen[name] += 1
            name = f"{name} ({seen[name]})"
        seen[name] += 1
        result.append(name)
    return result


def matches(names: Sequence[str], requests: Sequence[str]) -> dict[int, None]:
    """The positions that `requests` name, in their order."""
    found: list[int] = []
    for request in requests:
        for pattern in [request] if request in names else map(str.strip, request.split(",")):
            found += _match(names, pattern)
    return dict.fromkeys(found)


def _stem(name: str) -> str:
    return _ENTRY.sub("", name).casefold()


def _weight(names: Sequence[str], pattern: str | None) -> list[int]:
    found = [] if pattern is None else _match(names, pattern)
    if len(found) > 1:
        raise ValueError(f"--weight takes one column, but {pattern!r} names {len(found)}")
    return found


def _match(names: Sequence[str], pattern: str) -> list[int]:
    # The name of a list stands for its entries.
    if found := [j for j, name in enumerate(names) if pattern in (name, _ENTRY.sub("", name))]:
        return found
    wildcard = pattern.casefold().replace("[", "[[]")
    found = [j for j, name in enumerate(names) if fnmatch.fnmatchcase(name.casefold(), wildcard)]
    if not found:
        close = difflib.get_close_matches(pattern, names) or names[:8]
        raise ValueError(
            f"no column is called {pattern!r}; there are {', '.join(map(repr, close))}"
        )
    return found
