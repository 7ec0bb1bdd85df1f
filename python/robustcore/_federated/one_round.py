"""One round of robust federated averaging."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats, integer, number
from robustcore._common.threads import thread_count
from robustcore._federated.combine import combine
from robustcore._federated.counts import COUNT_CAP, as_votes, capped
from robustcore._federated.layers import Layer, judged
from robustcore._federated.pull import copies
from robustcore._federated.screen import FEWEST_JUDGED, UNCHECKED, dropped_warning, screen
from robustcore._federated.survey import joined, sketch, survey
from robustcore._federated.trust import trust
from robustcore._input.labelled import require_same_names
from robustcore._stored import Frozen, Stored

# In fewer cells, honest clients may well send the same update.
FEWEST_COMPARED = 100


@dataclass(frozen=True, eq=False)
class AggregateReport(Frozen):
    """What `aggregate` made of each client, in the order of its `updates`.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        From 0 (removed or dropped) to 1 (trusted in full).
    shares : ndarray of shape (n,)
        Each client's part of the result: its weight times its capped count. They sum to 1.
    dropped : dict of int to str
        The positions of the malformed clients, each with the reason.

    Examples
    --------
    >>> _, report = aggregate([[1.0], [2.0], [], [3.0], [2.0]], return_report=True)
    >>> report.shares, report.dropped
    (array([0.25, 0.25, 0.  , 0.25, 0.25]), {2: 'update[0] is missing'})
    """

    weights: Floats
    shares: Floats
    dropped: dict[int, str]

    @property
    def outliers(self) -> NDArray[np.bool_]:
        """A mask of the clients that lost more than half of their weight, or were dropped."""
        return self.weights < 0.5


def aggregate(
    updates: Iterable[Any],
    *,
    counts: Iterable[float] | None = None,
    count_cap: float = COUNT_CAP,
    eps: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    return_report: bool = False,
) -> Any:
    """The average of the honest clients' updates, when fewer than half of the clients are not.

    It judges one round alone. To train, use `Aggregator`, which can tell a rare client from a
    hostile one.

    Parameters
    ----------
    updates : iterable
        For each client, an array or CPU tensor, or lists, tuples and dicts of them. They may be
        gradients, changes or whole models. Use five clients or more. Series and frames are
        matched by label.
    counts : iterable of float, optional
        The number of examples that each client claims. By default clients count equally.
    count_cap : float, at least 1
        A count is cut to this many times the median count.
    eps : float in [0, 0.5), optional
        An upper bound on the hostile share of the clients. At 0, no well-formed client loses
        weight.
    seed, n_threads
        As for `robust_mean`.
    return_report : bool
        Also return an `AggregateReport`, in place of the warning about dropped clients.

    Returns
    -------
    update
        In the structure, shapes and dtypes that most clients sent. Floats are averaged. Integers
        and booleans take the trusted clients' lower median, cell by cell.
    report : AggregateReport
        Only with `return_report`.

    Raises
    ------
    ValueError
        If half of the clients or more are malformed.

    Warns
    -----
    RuntimeWarning
        If clients were dropped, for NaN, a missing or extra key, a wrong shape or a count that is
        not positive; or if fewer than three are left, which are averaged unchecked.

    Examples
    --------
    >>> import numpy as np
    >>> updates = [{"w": np.float32([x, 2]), "steps": np.int64(7)} for x in (1, 2, 3, 2, 1e9)]
    >>> result = aggregate(updates)
    >>> result["w"], int(result["steps"])
    (array([2., 2.], dtype=float32), 7)
    """
    require_same_names("index", updates=updates, counts=counts)
    updates = _per_client(updates, "updates")
    claims = [1.0] * len(updates) if counts is None else _per_client(counts, "counts")
    if len(claims) != len(updates):
        raise ValueError(f"counts has {len(claims)} entries, but updates has {len(updates)}")
    result, report = Rule.checked(count_cap, eps, seed, n_threads).apply(updates, claims)

    if report.dropped and not return_report:
        warnings.warn(dropped_warning(report.dropped, len(updates)), RuntimeWarning, stacklevel=2)
    if len(updates) - len(report.dropped) < FEWEST_JUDGED and eps != 0:
        warnings.warn(UNCHECKED, RuntimeWarning, stacklevel=2)
    return (result, report) if return_report else result


@dataclass(frozen=True)
class Rule(Stored, kind="FederatedRule"):
    """The options of `aggregate`, and the round itself."""

    count_cap: float
    eps: float | None
    seed: int
    n_threads: int | None

    @classmethod
    def checked(
        cls, count_cap: float, eps: float | None, seed: int, n_threads: int | None
    ) -> "Rule":
        thread_count(n_threads)
        return cls(
            number(count_cap, "count_cap", 1),
            None if eps is None else number(eps, "eps", 0, 0.5, "[)"),
            integer(seed, "seed", 0, 2**64 - 1),
            n_threads,
        )

    def apply(self, updates: Sequence[Any], claims: Sequence[Any]) -> tuple[Any, AggregateReport]:
        layout, arrays, counts, dropped = screen(updates, claims)
        layers = list(zip(*arrays.values(), strict=True))
        usable = list(arrays)
        allowed = capped(counts, self.count_cap)
        weights, shares = np.zeros((2, len(updates)))
        weights[usable], spreads = self._weigh(judged(layers), allowed, len(updates))
        shares[usable] = weights[usable] * (allowed / allowed.max())
        shares /= shares.sum()
        everyone = np.arange(len(usable))
        result = layout.build(combine(layers, weights[usable], shares[usable], everyone, spreads))
        return result, AggregateReport(weights, shares, dropped)

    def _weigh(
        self, layers: dict[int, Layer], counts: Floats, n: int
    ) -> tuple[Floats, dict[int, float]]:
        """Each usable client's weight, and each layer's spread."""
        arrays = list(layers.values())
        usable = len(arrays[0])
        if usable < FEWEST_JUDGED or self.eps == 0:
            return np.ones(usable), {}
        # The dropped clients may all have been honest.
        eps = None if self.eps is None else min(self.eps * n, (usable - 1) / 2) / usable
        parts, everyone = sketch(arrays, self.seed), np.arange(usable)
        found = survey(parts, everyone)
        votes, eps = as_votes(counts, eps)
        weights = trust(arrays, found, votes, eps, self.seed, self.n_threads)
        if (cells := sum(part.size for part in parts)) >= FEWEST_COMPARED:
            with np.errstate(all="ignore"):
                weights /= copies(joined(parts, found.damping), everyone, cells)
        return weights, dict(zip(layers, found.spreads, strict=True))


def _per_client(values: Any, name: str) -> list[Any]:
    # A frame would yield its columns or their names, and a set has no order and no repeats.
    is_frame = hasattr(values, "columns")
    if is_frame or isinstance(values, Mapping | Set | str | bytes) or not np.iterable(values):
        raise TypeError(f"{name} must list one entry per client, not be {type(values).__name__}")
    entries = list(values)
    if not entries:
        raise ValueError(f"{name} is empty")
    return entries
