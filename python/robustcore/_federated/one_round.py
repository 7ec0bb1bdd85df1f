"""One round of robust federated averaging."""

from collections.abc import Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._common.threads import thread_count
from robustcore._federated.counts import COUNT_CAP
from robustcore._federated.memory import Memory
from robustcore._federated.rule import Rule
from robustcore._input.labelled import require_same_names
from robustcore._stored import Frozen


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

    It is the first round of an `Aggregator`: a client's pull is bounded, and only one that is very
    far is removed. To train, use `Aggregator`, which learns who is rare and who is hostile.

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
        At 0, no well-formed client loses weight. Other values limit removals on evidence, of which
        one round has none.
    seed : int
        Chooses the sketch by which copies are found. Distances are exact, so it need be no secret.
    n_threads : int, optional
        How many arrays are worked on at once. The result does not depend on it.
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
    rule, threads = Rule.checked(count_cap, eps, seed), thread_count(n_threads)
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 else map
        outcome = rule.apply(Memory(), dict(enumerate(updates)), claims, each=each)
    outcome.warn(return_report)
    weights, shares = (np.array(list(own.values())) for own in (outcome.weights, outcome.shares))
    report = AggregateReport(weights, shares, outcome.dropped)
    return (outcome.result, report) if return_report else outcome.result


def _per_client(values: Any, name: str) -> list[Any]:
    # A frame would yield its columns or their names, and a set has no order and no repeats.
    is_frame = hasattr(values, "columns")
    if is_frame or isinstance(values, Mapping | Set | str | bytes) or not np.iterable(values):
        raise TypeError(f"{name} must list one entry per client, not be {type(values).__name__}")
    entries = list(values)
    if not entries:
        raise ValueError(f"{name} is empty")
    return entries
