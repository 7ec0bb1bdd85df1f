"""Which clients of a round are well formed, and whether they are enough."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robustcore._federated.counts import read_count
from robustcore._federated.updates import Layout, Malformed, Update

CLIENTS_NAMED = 5
# Two clients cannot outvote each other.
FEWEST_JUDGED = 3
UNCHECKED = f"fewer than {FEWEST_JUDGED} usable clients, so their average is unchecked"


class NoMajority(ValueError):
    """Half of the clients or more are malformed, so the rest could all be hostile."""

    def __init__(self, dropped: dict[Any, str], n: int) -> None:
        super().__init__(dropped, n)
        self.dropped, self.n = dropped, n

    def __str__(self) -> str:
        return (
            f"updates has {len(self.dropped)} malformed clients of {self.n}, and fewer than half "
            f"may be: {_listed(self.dropped)}"
        )


def screen(
    updates: Sequence[Any], claims: Sequence[Any], quorum: float = 0
) -> tuple[Layout, dict[int, list[np.ndarray]], list[float], dict[int, str]]:
    """The majority's layout, the usable clients' arrays and counts, and why the rest are not.

    The usable must outnumber both the rest and `quorum`.
    """
    read, arrays, dropped = {}, {}, {}
    for i, (update, claim) in enumerate(zip(updates, claims, strict=True)):
        try:
            read[i] = Update.read(update), read_count(claim)
        except Malformed as reason:
            dropped[i] = str(reason)
    if not read:
        raise NoMajority(dropped, len(updates))
    layout = Layout(update for update, _ in read.values())
    for i, (update, _) in read.items():
        try:
            arrays[i] = layout.conform(update)
        except Malformed as reason:
            dropped[i] = str(reason)
    dropped = dict(sorted(dropped.items()))
    if len(arrays) <= max(len(dropped), quorum):
        raise NoMajority(dropped, len(updates))
    return layout, arrays, [read[i][1] for i in arrays], dropped


def dropped_warning(dropped: dict[Any, str], n: int) -> str:
    return f"dropped {len(dropped)} of {n}: {_listed(dropped)}"


def _listed(dropped: dict[Any, str]) -> str:
    named = [f"client {i!r} ({why})" for i, why in list(dropped.items())[:CLIENTS_NAMED]]
    more = len(dropped) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")
