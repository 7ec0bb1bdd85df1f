"""One round, from the clients' updates to the result. `aggregate` and `Aggregator` both run it."""

import math
import secrets
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import Floats, integer, number
from robustcore._common.warn import warn
from robustcore._federated import minority
from robustcore._federated.combine import combine
from robustcore._federated.counts import capped
from robustcore._federated.judge import SURGE, Sent, Verdict, judge, trusted
from robustcore._federated.layers import Layer, Map, judged, median, weighted_sum
from robustcore._federated.memory import Memory
from robustcore._federated.screen import (
    FEWEST_JUDGED,
    UNCHECKED,
    NoMajority,
    dropped_warning,
    screen,
)
from robustcore._federated.updates import Layout, Malformed, Update

Arrays = list[np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """The result, and an entry for each client, as in a `RoundReport`."""

    result: Any
    weights: dict[Any, float]
    shares: dict[Any, float]
    reasons: dict[Any, str]
    dropped: dict[Any, str]
    cautions: list[str]

    def warn(self, reported: bool) -> None:
        if self.dropped and not reported:
            warn(dropped_warning(self.dropped, len(self.weights)))
        for message in self.cautions:
            warn(message)


@dataclass(frozen=True)
class Rule:
    count_cap: float
    eps: float | None
    seed: int

    @classmethod
    def checked(cls, count_cap: float, eps: float | None, seed: int | None) -> "Rule":
        return cls(
            number(count_cap, "count_cap", 1),
            None if eps is None else number(eps, "eps", 0, 0.5, "[)"),
            secrets.randbits(64) if seed is None else integer(seed, "seed", 0, 2**64 - 1),
        )

    def apply(
        self,
        memory: Memory,
        updates: Mapping[Any, Any],
        claims: Sequence[Any],
        *,
        start: Any = None,
        reference: Any = None,
        asked: int = 0,
        each: Map = map,
    ) -> Outcome:
        """`asked` also counts the clients that sent nothing. An update may be a `Malformed`."""
        everyone, asked = list(updates), max(asked, len(updates))
        # The silent and the malformed may all be honest, which leaves every hostile client here.
        quorum = asked * (0.5 if self.eps is None else min(0.5, 2 * self.eps))
        try:
            layout, arrays, counts, faults = screen(list(updates.values()), claims, quorum)
        except NoMajority as error:
            named = {everyone[i]: why for i, why in error.dropped.items()}
            raise NoMajority(named, error.n) from None
        names, layers = [everyone[i] for i in arrays], list(zip(*arrays.values(), strict=True))
        now = _Round(self, memory, layout, layers, names, asked, each)
        are_changes = type(start) in (int, float) and start == 0
        origin = None if are_changes else _read(start, "start", layout)
        allowed = capped(counts, self.count_cap)
        cells, verdict, shares = now.average(
            allowed / allowed.max(),
            origin,
            start is not None,
            _read(reference, "reference", layout),
        )
        memory.rounds += 1

        dropped = {everyone[i]: why for i, why in faults.items()}
        nothing = dict.fromkeys(everyone, 0.0)
        return Outcome(
            layout.build(cells),
            nothing | dict(zip(names, verdict.weights.tolist(), strict=True)),
            nothing | dict(zip(names, shares.tolist(), strict=True)),
            dict.fromkeys(everyone, "")
            | dict(zip(names, verdict.reasons, strict=True))
            | {name: f"malformed: {why}" for name, why in dropped.items()},
            dropped,
            [] if self.eps == 0 else _cautions(verdict),
        )


class _Round:
    """The well-formed clients of a round."""

    def __init__(
        self,
        rule: Rule,
        memory: Memory,
        layout: Layout,
        layers: Sequence[Layer],
        names: list[Hashable],
        asked: int,
        each: Map,
    ) -> None:
        self.rule, self.memory, self.layout, self.layers = rule, memory, layout, layers
        self.names, self.each, self.signatures = names, each, layout.signatures()
        self.most_removed = asked if rule.eps is None else math.ceil(rule.eps * asked)
        # The order of a dict's keys may change from round to round.
        self.chosen = sorted(judged(layers), key=self.signatures.__getitem__)

    @np.errstate(all="ignore")
    def average(
        self, counts: Floats, start: Arrays | None, told: bool, reference: Arrays | None
    ) -> tuple[Arrays, Verdict, Floats]:
        """The result's cells, and each client's share. Unless `told`, `start` is worked out."""
        memory, n = self.memory, len(self.names)
        if self.rule.eps == 0:
            verdict = Verdict(np.ones(n), ["trusted"] * n, np.arange(n), np.empty(0), 0)
            shares = counts / counts.sum()
            cells = combine(self.layers, verdict.weights, shares, verdict.voters, {}, self.each)
            return self.layout.finished(cells), verdict, shares

        memory.follow(self._of_chosen(self.signatures), self._of_chosen(self.layers))
        heard = np.flatnonzero(trusted(memory.recall(self.names), self.most_removed))
        start = self._start(start, told, heard)
        sent = self._sent(start, told, reference, heard)
        records = memory.recall(self.names)
        absent = memory.absent(self.names)
        verdict = judge(
            sent, records, absent, memory.course, self.most_removed, self.rule.seed, self.each
        )
        shares = verdict.weights * counts
        if shares.any():
            shares /= shares.sum()
            cells = self.layout.finished(self._advance(sent, verdict, shares))
        else:
            cells = start or [np.zeros_like(layer[0]) for layer in self.layers]
        memory.trail.last = dict(zip(self.signatures, map(np.array, cells), strict=True))
        memory.store(self.names, records)
        return cells, verdict, shares

    def _start(self, start: Arrays | None, told: bool, heard: np.ndarray) -> Arrays | None:
        """The weights that the clients started from, or None if the updates are changes."""
        trail, last = self.memory.trail, self._last()
        was_whole = trail.whole
        if told:
            trail.whole, trail.doubts = start is not None, 0
        elif len(heard) >= FEWEST_JUDGED:
            layers = [[layer[i] for i in heard] for layer in self._of_chosen(self.layers)]
            trail.observe(layers, self._finite(last) if last else [], self.memory.course.steps)
        if last and trail.whole != was_whole:
            self.memory.restart(self._of_chosen(self.signatures), self._of_chosen(self.layers))
        return start or (last if trail.whole else None)

    def _last(self) -> Arrays | None:
        last = self.memory.trail.last
        pairs = zip(self.signatures, self.layers, strict=True)
        return [last.get(signature, layer[0]) for signature, layer in pairs] if last else None

    def _sent(
        self, start: Arrays | None, told: bool, reference: Arrays | None, heard: np.ndarray
    ) -> Sent:
        last, layers = self._last(), self._of_chosen(self.layers)
        origins = self._finite(start)
        before = origins if start else self._finite(last)
        longest = SURGE * self.memory.course.usual_length or math.inf
        layers, asides = minority.set_aside(layers, origins, before, longest, heard)
        trusted_update = None
        if reference is not None:
            trusted_update = self._finite(reference)
            for k, aside in asides.items():
                unchanged = 0 if origins[k] is None else origins[k]
                trusted_update[k] = np.where(aside.cells, unchanged, trusted_update[k])
        return Sent(
            self._of_chosen(self.layout.names()),
            self._of_chosen(self.layout.real_shapes()),
            layers,
            asides,
            origins,
            told or start is not None or (last is not None and minority.at_zero(asides)),
            trusted_update,
        )

    def _advance(self, sent: Sent, verdict: Verdict, shares: Floats) -> Arrays:
        """The result, which also moves the course."""
        layers = list(self.layers)
        for k, layer in zip(self.chosen, sent.layers, strict=True):
            layers[k] = layer
        holds = dict(zip(self.chosen, verdict.holds, strict=False))
        cells = combine(layers, verdict.weights, shares, verdict.voters, holds, self.each)
        pairs = zip(self._of_chosen(cells), sent.origins, strict=True)
        step = [new if origin is None else 1.0 * new - origin for new, origin in pairs]
        self.memory.course.advance(step, weighted_sum(shares, verdict.sketches), verdict.length)
        for k, aside in sent.asides.items():
            limit = verdict.limits.get(k, np.full(len(aside.trainers), math.inf))
            cells[self.chosen[k]][aside.cells] = minority.average(aside, limit, shares)
        return cells

    def _of_chosen(self, values: Sequence[Any]) -> list[Any]:
        return [values[k] for k in self.chosen]

    def _finite(self, arrays: Arrays | None) -> list[Any]:
        """The server's judged arrays, with the clients' median in any infinite cell."""
        if arrays is None:
            return [None] * len(self.chosen)
        arrays = self._of_chosen(arrays)
        for k, layer in enumerate(self._of_chosen(self.layers)):
            if (infinite := np.isinf(arrays[k])).any():
                arrays[k] = arrays[k].copy()
                arrays[k][infinite] = median(np.array([cells[infinite] for cells in layer]))
        return arrays


def _read(update: Any, name: str, layout: Layout) -> Arrays | None:
    if update is None:
        return None
    try:
        return layout.adopt(Update.read(update))
    except Malformed as error:
        cause = str(error).replace("update", name, 1)
        raise ValueError(f"{name} must be laid out as the updates are, but {cause}") from None


def _cautions(verdict: Verdict) -> list[str]:
    if not verdict.weights.any():
        return ["every client of this round has been removed, so the result is no change"]
    if not verdict.holds:
        return [UNCHECKED]
    if verdict.reference_disagrees:
        return ["reference opposes most clients and was set aside: check its sign and its source"]
    return []
