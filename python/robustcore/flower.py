"""A strategy for Flower's message API. Needs the extra `flower`."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from robustcore._common.extras import needs_extra
from robustcore._federated.aggregator import Aggregator, Outcome, RoundReport
from robustcore._federated.counts import COUNT_CAP, capped
from robustcore._federated.one_round import Rule
from robustcore._federated.screen import NoMajority, screen
from robustcore._federated.updates import Malformed, commonest
from robustcore._stored import Stored

with needs_extra("flower"):
    from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
    from flwr.serverapp import Grid
    from flwr.serverapp.strategy import FedAvg, Result

__all__ = ["RobustFedAvg"]

FEWEST_NODES = 5

# A child of Flower's logger, so that its lines appear in the run's log.
_log = logging.getLogger("flwr.robustcore")


class RobustFedAvg(Stored, FedAvg):
    """Flower's `FedAvg`, with a `robustcore.Aggregator` in place of the weighted mean.

    A malformed reply is dropped and logged, and the round goes on. Unless more than half of the
    nodes that were asked send a usable reply, the round leaves the model as it was. With `eps`,
    more than twice that share is enough.

    Parameters
    ----------
    count_cap, eps, seed
        As for `robustcore.Aggregator`. The cap also applies when metrics are averaged.
    n_threads
        Has no effect: a round runs on the calling thread.
    reference_fn : callable, optional
        Given the round's number and the `ArrayRecord` sent to the nodes, it returns the
        `ArrayRecord` after training on the server's own data. See `Aggregator`'s `reference`.
    **options
        As for `FedAvg`, except that `min_train_nodes` is 5 by default.

    Attributes
    ----------
    aggregator : Aggregator
        To resume a run, replace it by one that was saved.
    reports : dict
        For each round that changed the model, its `robustcore.RoundReport`, by node id.
    shares : dict
        For each round of training, each usable node's part of the new model, by node id.
    dropped : dict
        For each round of training, why each malformed reply was dropped, by node id.

    Examples
    --------
    >>> strategy = RobustFedAvg(fraction_train=0.5)
    >>> strategy.min_train_nodes, strategy.shares
    (5, {})
    """

    def __init__(
        self,
        *,
        count_cap: float = COUNT_CAP,
        eps: float | None = None,
        seed: int = 0,
        n_threads: int | None = None,
        reference_fn: Callable[[int, ArrayRecord], ArrayRecord] | None = None,
        **options: Any,
    ) -> None:
        if reference_fn is not None and not callable(reference_fn):
            raise TypeError(f"reference_fn must be callable, not {type(reference_fn).__name__}")
        self._rule = Rule.checked(count_cap, eps, seed, n_threads)
        super().__init__(**{"min_train_nodes": FEWEST_NODES, **options})
        self._begin()
        self.reference_fn = reference_fn

    def _begin(self) -> None:
        self.aggregator = self._new_aggregator()
        self._model: ArrayRecord | None = None
        self._asked: dict[int, int] = {}
        self.reports: dict[int, RoundReport] = {}
        self.shares: dict[int, dict[int, float]] = {}
        self.dropped: dict[int, dict[int, str]] = {}

    def _new_aggregator(self) -> Aggregator:
        return Aggregator(count_cap=self._rule.count_cap, eps=self._rule.eps, seed=self._rule.seed)

    def _restore(self, state: dict[str, Any]) -> None:
        """A strategy from an earlier release has no aggregator."""
        self._rule, self.reference_fn = state["_rule"], None
        self._begin()
        self.__dict__.update(state)

    def summary(self) -> None:
        """Log the strategy's settings."""
        _log.info("\t├──> robustcore: eps %s | count cap %g", self._rule.eps, self._rule.count_cap)
        super().summary()

    def start(self, grid: Grid, initial_arrays: ArrayRecord, *args: Any, **options: Any) -> Result:
        """As `FedAvg.start`, but a run in which no round succeeds ends with `initial_arrays`."""
        result = super().start(grid, initial_arrays, *args, **options)
        if not result.arrays:
            result.arrays = initial_arrays
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """As `FedAvg`'s. It notes the model that is sent, and to how many nodes."""
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self._model, self._asked = arrays, {server_round: len(messages)}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """The new model, and the averaged metrics of the nodes that are not outliers."""
        replies = list(replies)
        asked = max(len(replies), self._asked.get(server_round, 0))
        nodes, contents = _answered(replies)
        self.shares[server_round], self.dropped[server_round] = {}, {}
        if not asked:
            return None, None
        updates, claims = self._unpack(contents, _arrays)
        try:
            outcome = self._round(server_round, nodes, updates, claims, asked)
        except NoMajority as error:
            self.dropped[server_round] = _log_dropped(error.dropped, "reply")
            _log.warning(
                "Only %d of %d nodes sent a usable reply: the model stays as it was",
                *(len(nodes) - len(error.dropped), asked),
            )
            return None, None

        report = outcome.report
        self.dropped[server_round] = _log_dropped(outcome.dropped, "reply")
        usable = [node for node in nodes if node not in outcome.dropped]
        self.shares[server_round] = {node: report.shares[node] for node in usable}
        for caution in outcome.cautions:
            _log.warning("Round %d: %s", server_round, caution)
        if not any(report.shares.values()):
            return None, None
        self.reports[server_round] = report
        if outliers := {n: report.reasons[n] for n in report.outliers if n not in outcome.dropped}:
            _log.info("Outliers, which lost most of their weight: nodes %s", outliers)

        kept = [i for i, node in enumerate(nodes) if report.weights[node] >= 0.5]
        metrics = self._metrics(
            [nodes[i] for i in kept], [contents[i] for i in kept], self.train_metrics_aggr_fn
        )
        self._model = ArrayRecord({key: Array(cells) for key, cells in outcome.result.items()})
        return self._model, metrics

    def _round(
        self, server_round: int, nodes: list[int], updates: list[Any], claims: list[Any], asked: int
    ) -> Outcome:
        by_node = dict(zip(nodes, updates, strict=True))
        start = None if self._model is None else _numpy(self._model)
        shapes = [_shapes(update) for update in updates if not isinstance(update, Malformed)]
        if start is None or not shapes or commonest(shapes) != _shapes(start):
            # Nodes may send back only the arrays that they train. With no start to measure from,
            # their weights would mislead the memory, so the round is judged alone.
            return self._new_aggregator()._round(by_node, claims, None, None, asked)
        reference = self.reference_fn and _numpy(self.reference_fn(server_round, self._model))
        return self.aggregator._round(by_node, claims, start, reference, asked)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """The average of the well-formed metrics, under capped counts."""
        return self._metrics(*_answered(replies), self.evaluate_metrics_aggr_fn)

    def _metrics(
        self,
        nodes: list[int],
        contents: list[RecordDict],
        average: Callable[[list[RecordDict], str], MetricRecord],
    ) -> MetricRecord | None:
        try:
            _, usable, counts, dropped = screen(*self._unpack(contents, _metric_values))
        except NoMajority as error:
            _log_dropped({nodes[i]: why for i, why in error.dropped.items()}, "metrics")
            return None
        _log_dropped({nodes[i]: why for i, why in dropped.items()}, "metrics")
        records = []
        for i, count in zip(usable, capped(counts, self._rule.count_cap), strict=True):
            ((name, claimed),) = contents[i].metric_records.items()
            allowed = MetricRecord({**claimed, self.weighted_by_key: float(count)})
            records.append(RecordDict({**contents[i], name: allowed}))
        return average(records, self.weighted_by_key)

    def _unpack(
        self, contents: list[RecordDict], read: Callable[[RecordDict], Any]
    ) -> tuple[list[Any], list[Any]]:
        """What `read` finds in each reply, or why it is malformed, and the claimed counts."""
        updates, claims = [], []
        for content in contents:
            try:
                claim = _only(content.metric_records, "MetricRecord").get(self.weighted_by_key)
                if claim is None:
                    raise Malformed(f"the metric {self.weighted_by_key!r} is missing")
                update = read(content)
            except Malformed as reason:
                update, claim = reason, None
            updates.append(update)
            claims.append(claim)
        return updates, claims


def _answered(replies: Iterable[Message]) -> tuple[list[int], list[RecordDict]]:
    """In the order of the node ids, so that the order of arrival cannot change the result."""
    nodes, contents = [], []
    for reply in sorted(replies, key=lambda reply: reply.metadata.src_node_id):
        if reply.has_error():
            _log.info("Node %d failed: %s", reply.metadata.src_node_id, reply.error.reason)
        else:
            nodes.append(reply.metadata.src_node_id)
            contents.append(reply.content)
    return nodes, contents


def _only(records: Any, kind: str) -> Any:
    if len(records) != 1:
        raise Malformed(f"the reply has {len(records)} {kind}s, not one")
    return next(iter(records.values()))


def _arrays(content: RecordDict) -> dict[str, np.ndarray]:
    arrays = {}
    for key, array in _only(content.array_records, "ArrayRecord").items():
        try:
            arrays[key] = array.numpy().view(np.ndarray)
        except Exception as error:  # The bytes are the node's, and can fail to load in any way.
            raise Malformed(f"update[{key!r}] is not a readable array") from error
    if not any(cells.size for cells in arrays.values()):
        raise Malformed("the reply holds no numbers")
    return arrays


def _metric_values(content: RecordDict) -> dict[str, np.ndarray]:
    record = _only(content.metric_records, "MetricRecord")
    return {key: np.array(value, np.float64) for key, value in record.items()}


def _numpy(record: ArrayRecord) -> dict[str, np.ndarray]:
    return {key: array.numpy() for key, array in record.items()}


def _shapes(arrays: dict[str, np.ndarray]) -> frozenset[tuple[str, tuple[int, ...]]]:
    return frozenset((key, cells.shape) for key, cells in arrays.items())


def _log_dropped(dropped: dict[int, str], what: str) -> dict[int, str]:
    for node, why in dropped.items():
        _log.warning("Dropped the %s of node %d: %s", what, node, why)
    return dropped
