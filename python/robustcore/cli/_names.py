"""The names of columns: telling them apart, finding them, and showing them."""

import difflib
import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from robustcore._mean.account import shortened

_ENTRY = re.compile(r"(\[\d+\])+$")


def stem(name: str) -> str:
    """The list's name, if `name` is that of an entry such as ``emb[3]``."""
    return _ENTRY.sub("", name)


def listed(remarks: dict[str, str], most: int = 8) -> str:
    names = [f"{shortened(name)} ({remark})" for name, remark in remarks.items()]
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


def respelt(names: Sequence[str], model: Iterable[str]) -> list[str]:
    """`names`, in the letter case in which `model` has them."""
    known = set(model)
    # A name that has its exact match cannot stand in for another as well.
    spare = {name.casefold(): name for name in sorted(known - set(names))}
    return [name if name in known else spare.pop(name.casefold(), name) for name in names]


def matches(names: Sequence[str], requests: Sequence[str]) -> dict[int, None]:
    """The positions that `requests` name, in their order."""
    found: list[int] = []
    for request in requests:
        for pattern in [request] if request in names else map(str.strip, request.split(",")):
            found += _match(names, pattern)
    return dict.fromkeys(found)


def only_match(names: Sequence[str], pattern: str, flag: str) -> int:
    found = _match(names, pattern)
    if len(found) > 1:
        raise ValueError(f"{flag} takes one column, but {pattern!r} names {len(found)}")
    return found[0]


def _match(names: Sequence[str], pattern: str) -> list[int]:
    if found := [j for j, name in enumerate(names) if pattern in (name, stem(name))]:
        return found
    wildcard = pattern.casefold().replace("[", "[[]")
    found = [j for j, name in enumerate(names) if fnmatch.fnmatchcase(name.casefold(), wildcard)]
    if not found:
        close = difflib.get_close_matches(pattern, names) or names[:8]
        raise ValueError(
            f"no column is called {pattern!r}; there are {', '.join(map(repr, close))}"
        )
    return found
