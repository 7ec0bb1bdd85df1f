"""Robust federated averaging that remembers clients from round to round."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from robustcore._federated.counts import COUNT_CAP
from robustcore._federated.memory import Memory
from robustcore._federated.rule import Outcome, Rule
from robustcore._input.libraries import is_instance
from robustcore._stored import Stored, archive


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
        ``"surge"``, ``"backwards"``, ``"opposed"``, ``"dragging"``, ``"mislabelled"``,
        ``"refuted"``, or ``"malformed: "`` and the cause. Later releases may add reasons.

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
    seed : int, optional
        Chooses the sketch by which clients are remembered, so they must not know it. By default a
        secret one is drawn, and stored with the state. Give one to repeat a run exactly.

    Examples
    --------
    >>> import numpy as np
    >>> rng, model, aggregator = np.random.default_rng(0), np.zeros(50), Aggregator(seed=1)
    >>> for _ in range(20):
    ...     gradients = {name: model - rng.normal(1, 0.5, 50) for name in "abcdefg"}
    ...     gradients["g"] *= -1
    ...     gradient, report = aggregator(gradients, return_report=True)
    ...     model -= 0.1 * gradient
    >>> report.outliers
    ['g']
    """

    def __init__(
        self, *, count_cap: float = COUNT_CAP, eps: float | None = None, seed: int | None = None
    ) -> None:
        self._rule = Rule.checked(count_cap, eps, seed)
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
            From each client's name to its gradient, change of weights or whole weights, in any
            structure that `aggregate` takes. A name must mean the same client in every round.
        counts : mapping, optional
            From each name to the number of examples that it claims.
        start : optional
            The weights that the clients started from, or 0 if they send gradients or changes. By
            default, updates that go on from the last result are taken to be whole weights that
            started there.
        reference : optional
            An update computed as the clients' are, on data that you trust. It is evidence, and is
            not averaged in.
        return_report : bool
            Also return a `RoundReport`, in place of the warning about dropped clients.

        Returns
        -------
        update
            As from `aggregate`. If no client can be heard, it changes nothing.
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
        outcome, report = self._round(updates, _claims(counts, list(updates)), start, reference)
        outcome.warn(return_report)
        return (outcome.result, report) if return_report else outcome.result

    def _round(
        self,
        updates: Mapping[Any, Any],
        claims: Sequence[Any],
        start: Any,
        reference: Any,
        asked: int = 0,
    ) -> tuple[Outcome, RoundReport]:
        outcome = self._rule.apply(
            self._memory, updates, claims, start=start, reference=reference, asked=asked
        )
        report = RoundReport(self._memory.rounds, outcome.weights, outcome.shares, outcome.reasons)
        return outcome, report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and all that is remembered to an ``.npz`` file, whole or not at all."""
        archive.save(self, path, "client")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Aggregator":
        """The aggregator that `save` wrote. Nothing is unpickled."""
        return archive.load(cls(), path, "an Aggregator")

    def _state(self) -> dict[str, Any]:
        rule = self._rule
        return {"options": [rule.count_cap, rule.eps, rule.seed], **self._memory.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._memory = Memory.restored(state)
        self._rule = Rule.checked(*state["options"])

    def __repr__(self) -> str:
        memory = self._memory
        kind = ", whole weights" if memory.trail.whole else ""
        return f"<Aggregator: {memory.rounds} rounds, {len(memory.records)} clients{kind}>"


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
