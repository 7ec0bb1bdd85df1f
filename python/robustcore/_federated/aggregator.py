"""Robust federated averaging that remembers clients from round to round."""

import math
import os
import warnings
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.files import replacing
from robustcore._federated.combine import combine
from robustcore._federated.counts import COUNT_CAP, capped
from robustcore._federated.judge import Verdict, judge
from robustcore._federated.layers import judged, weighted_sum
from robustcore._federated.memory import Memory, packed, unpacked
from robustcore._federated.one_round import Rule
from robustcore._federated.screen import UNCHECKED, NoMajority, dropped_warning, screen
from robustcore._federated.survey import sketch
from robustcore._federated.updates import Layout, Malformed, Update
from robustcore._input.libraries import is_instance
from robustcore._stored import Stored

Arrays = list[np.ndarray]


@dataclass(frozen=True)
class RoundReport(Stored):
    """What an `Aggregator` made of each client in one round.

    Attributes
    ----------
    round : int
        Counted from 1.
    weights : dict
        From 0 (removed or dropped) to 1 (heard in full).
    shares : dict
        Each client's part of the result: its weight times its capped count. They sum to 1, unless
        nobody was heard.
    reasons : dict
        ``"trusted"``, or what cost the client most: ``"far"``, ``"far in"`` an array, ``"copy"``,
        ``"surge"``, ``"backwards"``, ``"opposed"``, ``"dragging"``, ``"refuted"``, or
        ``"malformed: "`` and the cause. Later releases may add reasons.

    Examples
    --------
    >>> updates = {"a": 1.0, "b": 2.0, "c": 3.0, "d": 1e9, "e": None}
    >>> _, report = Aggregator()(updates, return_report=True)
    >>> report.outliers, report.reasons["d"], report.reasons["e"]
    (['d', 'e'], 'far', 'malformed: update is None')
    """

    round: int
    weights: dict[Any, float]
    shares: dict[Any, float]
    reasons: dict[Any, str]

    @property
    def outliers(self) -> list[Any]:
        """The clients that lost more than half of their weight, or were dropped."""
        return [name for name, weight in self.weights.items() if weight < 0.5]


@dataclass(frozen=True)
class Outcome:
    result: Any
    report: RoundReport
    dropped: dict[Any, str]
    cautions: list[str]


class Aggregator(Stored):
    """Averages the clients' updates in each round of training, and remembers the clients.

    A client that differs from the others has its pull bounded, and is removed only on evidence from
    several rounds. So an honest client with rare data is still learnt. Make one for each training
    run, and move the model by each result.

    Parameters
    ----------
    count_cap : float, at least 1
        A count is cut to this many times the median count.
    eps : float in [0, 0.5), optional
        An upper bound on the hostile share of any round's clients: no more, rounded up, are
        removed on evidence. At 0, no well-formed client loses weight.
    seed : int
        Chooses the sketch by which clients are remembered. Keep it from the clients.

    Examples
    --------
    >>> rng, model, aggregator = np.random.default_rng(0), np.zeros(50), Aggregator()
    >>> for _ in range(20):
    ...     gradients = {name: model - rng.normal(1, 0.5, 50) for name in "abcdefg"}
    ...     gradients["g"] *= -1
    ...     gradient, report = aggregator(gradients, return_report=True)
    ...     model -= 0.1 * gradient
    >>> report.outliers
    ['g']
    """

    def __init__(
        self, *, count_cap: float = COUNT_CAP, eps: float | None = None, seed: int = 0
    ) -> None:
        self._rule = Rule.checked(count_cap, eps, seed, None)
        self._memory = Memory()

    def __call__(
        self,
        updates: Mapping[Any, Any],
        *,
        counts: Mapping[Any, float] | None = None,
        start: Any = None,
        reference: Any = None,
        return_report: bool = False,
    ) -> Any:
        """The average of one round's updates.

        Parameters
        ----------
        updates : mapping
            From each client's name to its gradient or change of weights, in any structure that
            `aggregate` takes. A name must mean the same client in every round.
        counts : mapping, optional
            From each name to the number of examples that it claims.
        start : optional
            Give it if the updates are whole weights: the weights that the clients started from.
        reference : optional
            An update computed as the clients' are, on data that you trust. It is evidence, and is
            not averaged in.
        return_report : bool
            Also return a `RoundReport`, in place of the warning about dropped clients.

        Returns
        -------
        update
            As from `aggregate`. If no client can be heard, it is `start`, or else zero.
        report : RoundReport
            Only with `return_report`.

        Raises
        ------
        ValueError
            If half of the clients or more are malformed. The round then leaves no trace.

        Warns
        -----
        RuntimeWarning
            If clients were dropped, if fewer than three could be compared, or if the reference
            opposes most clients.
        """
        if not isinstance(updates, Mapping):
            kind = type(updates).__name__
            raise TypeError(f"updates must map each client's name to its update, not be {kind}")
        if not updates:
            raise ValueError("updates is empty")
        outcome = self._round(
            updates, _claims(counts, list(updates)), start, reference, len(updates)
        )
        if outcome.dropped and not return_report:
            warnings.warn(
                dropped_warning(outcome.dropped, len(updates)), RuntimeWarning, stacklevel=2
            )
        for message in outcome.cautions:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return (outcome.result, outcome.report) if return_report else outcome.result

    def _round(
        self,
        updates: Mapping[Any, Any],
        claims: Sequence[Any],
        start: Any,
        reference: Any,
        asked: int,
    ) -> Outcome:
        """`asked` also counts the clients that sent nothing. An update may be a `Malformed`."""
        everyone, eps = list(updates), self._rule.eps
        # The silent and the malformed may all be honest, which leaves every hostile client here.
        quorum = asked * (0.5 if eps is None else min(0.5, 2 * eps))
        most_removed = asked if eps is None else math.ceil(eps * asked)
        try:
            layout, arrays, counts, faults = screen(list(updates.values()), claims, quorum)
        except NoMajority as error:
            named = {everyone[i]: why for i, why in error.dropped.items()}
            raise NoMajority(named, error.n) from None
        names = [everyone[i] for i in arrays]
        origin, trusted = _read(start, "start", layout), _read(reference, "reference", layout)
        allowed = capped(counts, self._rule.count_cap)
        cells, verdict, shares = self._average(
            names,
            list(arrays.values()),
            allowed / allowed.max(),
            layout,
            origin,
            trusted,
            most_removed,
        )
        self._memory.rounds += 1

        dropped = {everyone[i]: why for i, why in faults.items()}
        malformed = {name: f"malformed: {why}" for name, why in dropped.items()}
        nothing = dict.fromkeys(everyone, 0.0)
        report = RoundReport(
            self._memory.rounds,
            nothing | dict(zip(names, verdict.weights.tolist(), strict=True)),
            nothing | dict(zip(names, shares.tolist(), strict=True)),
            dict.fromkeys(everyone, "")
            | dict(zip(names, verdict.reasons, strict=True))
            | malformed,
        )
        cautions = [] if self._rule.eps == 0 else _cautions(verdict)
        return Outcome(layout.build(cells), report, dropped, cautions)

    @np.errstate(all="ignore")
    def _average(
        self,
        names: list[Hashable],
        arrays: list[Arrays],
        counts: Floats,
        layout: Layout,
        origin: Arrays | None,
        reference: Arrays | None,
        most_removed: int,
    ) -> tuple[Arrays, Verdict, Floats]:
        memory, seed, n = self._memory, self._rule.seed, len(names)
        layers = list(zip(*arrays, strict=True))
        signatures, array_names = layout.signatures(), layout.names()
        # The order of a dict's keys may change from round to round.
        chosen = sorted(judged(layers), key=signatures.__getitem__)
        if self._rule.eps == 0:
            verdict = Verdict(np.ones(n), ["trusted"] * n, np.arange(n), np.empty(0), 0)
            shares = counts / counts.sum()
            return combine(layers, verdict.weights, shares, verdict.voters, {}), verdict, shares

        origins = [None if origin is None else origin[k] for k in chosen]
        memory.follow([signatures[k] for k in chosen], [layers[k][0] for k in chosen])
        records = memory.recall(names)
        verdict = judge(
            sketch([layers[k] for k in chosen], seed, origins),
            [array_names[k] for k in chosen],
            None if reference is None else sketch([[reference[k]] for k in chosen], seed, origins),
            records,
            memory.absent(names),
            memory.course,
            most_removed,
        )
        shares = verdict.weights * counts
        if shares.any():
            shares /= shares.sum()
            spreads = dict(zip(chosen, verdict.spreads, strict=False))
            cells = combine(layers, verdict.weights, shares, verdict.voters, spreads)
            step = [cells[k] if origin is None else 1.0 * cells[k] - origin[k] for k in chosen]
            memory.course.advance(step, weighted_sum(shares, verdict.sketches), verdict.length)
        else:
            cells = origin or [np.zeros_like(layer[0]) for layer in layers]
        memory.store(names, records)
        return cells, verdict, shares

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and all that is remembered to an ``.npz`` file, whole or not at all."""
        arrays = packed(self.__getstate__())
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Aggregator":
        """The aggregator that `save` wrote. Nothing is unpickled."""
        aggregator = cls()
        try:
            with zipfile.ZipFile(path) as file:
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(file.open(name))
                    for name in file.namelist()
                }
            aggregator.__setstate__(unpacked(arrays))
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot load an Aggregator from {path}: {cause}") from error
        return aggregator

    def _state(self) -> dict[str, Any]:
        rule = self._rule
        return {"options": [rule.count_cap, rule.eps, rule.seed], **self._memory.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._memory = Memory.restored(state)
        count_cap, eps, seed = state["options"]
        self._rule = Rule.checked(count_cap, eps, seed, None)

    def __repr__(self) -> str:
        return f"<Aggregator: {self._memory.rounds} rounds, {len(self._memory.records)} clients>"


def _claims(counts: Any, names: list[Hashable]) -> list[Any]:
    if counts is None:
        return [1.0] * len(names)
    if not (isinstance(counts, Mapping) or is_instance(counts, "pandas", "Series")):
        kind = type(counts).__name__
        raise TypeError(f"counts must map each client's name to its count, not be {kind}")
    for name in names:
        if name not in counts:
            raise ValueError(f"counts has no entry for the client {name!r}")
    return [counts[name] for name in names]


def _read(update: Any, name: str, layout: Layout) -> Arrays | None:
    if update is None:
        return None
    try:
        return layout.conform(Update.read(update))
    except Malformed as error:
        cause = str(error).replace("update", name, 1)
        raise ValueError(f"{name} must be laid out as the updates are, but {cause}") from None


def _cautions(verdict: Verdict) -> list[str]:
    if not verdict.weights.any():
        return ["every client of this round has been removed, so the result is no change"]
    if not verdict.spreads:
        return [UNCHECKED]
    if verdict.reference_disagrees:
        return ["reference opposes most clients and was set aside: check its sign and its source"]
    return []
