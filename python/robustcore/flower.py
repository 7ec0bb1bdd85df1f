"""A strategy for Flower's message API. Needs the extra `flower`."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from robustcore._common.extras import needs_extra
from robustcore._federated.aggregator import Aggregator, RoundReport
from robustcore._federated.counts import COUNT_CAP, capped, read_count
from robustcore._federated.screen import NoMajority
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
    dropped : dict
        For each round of training, why each malformed reply was dropped, by node id.

    Examples
    --------
    >>> strategy = RobustFedAvg(fraction_train=0.5)
    >>> strategy.min_train_nodes, strategy.reports
    (5, {})
    """

    def __init__(
        self,
        *,
        count_cap: float = COUNT_CAP,
        eps: float | None = None,
        seed: int | None = None,
        reference_fn: Callable[[int, ArrayRecord], ArrayRecord] | None = None,
        **options: Any,
    ) -> None:
        if reference_fn is not None and not callable(reference_fn):
            raise TypeError(f"reference_fn must be callable, not {type(reference_fn).__name__}")
        self.aggregator = Aggregator(count_cap=count_cap, eps=eps, seed=seed)
        super().__init__(**{"min_train_nodes": FEWEST_NODES, **options})
        self.reference_fn = reference_fn
        self.reports: dict[int, RoundReport] = {}
        self.dropped: dict[int, dict[int, str]] = {}
        self._model: ArrayRecord | None = None
        self._asked: dict[int, int] = {}

    def summary(self) -> None:
        """Log the strategy's settings, but for the seed."""
        rule = self.aggregator._rule
        _log.info("\t├──> robustcore: eps %s | count cap %g", rule.eps, rule.count_cap)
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
        self.dropped[server_round] = {}
        if not asked:
            return None, None
        updates, claims = self._unpack(contents, _arrays)
        start, reference = self._own_arrays(server_round, updates)
        by_node = dict(zip(nodes, updates, strict=True))
        try:
            outcome, report = self.aggregator._round(by_node, claims, start, reference, asked)
        except NoMajority as error:
            self.dropped[server_round] = _log_dropped(error.dropped, "reply")
            _log.warning(
                "Only %d of %d nodes sent a usable reply: the model stays as it was",
                *(len(nodes) - len(error.dropped), asked),
            )
            return None, None

        self.dropped[server_round] = _log_dropped(outcome.dropped, "reply")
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

    def _own_arrays(self, server_round: int, updates: list[Any]) -> tuple[Any, Any]:
        """The start and the reference, in the arrays that the nodes sent back."""
        shapes = [_shapes(update) for update in updates if not isinstance(update, Malformed)]
        if self._model is None or not shapes:
            return None, None
        start, sent = _numpy(self._model), commonest(shapes)
        if not sent <= _shapes(start):
            return None, None
        keys = [key for key, _ in sent]
        start = {key: start[key] for key in keys}
        if self.reference_fn is None:
            return start, None
        reference = _numpy(self.reference_fn(server_round, self._model))
        return start, {key: cells for key, cells in reference.items() if key in keys}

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
        values, claims = self._unpack(contents, _metric_values)
        counts, dropped = {}, {}
        for i, (own, claim) in enumerate(zip(values, claims, strict=True)):
            try:
                if isinstance(own, Malformed):
                    raise own
                counts[i] = read_count(claim)
            except Malformed as reason:
                dropped[nodes[i]] = str(reason)
        _log_dropped(dropped, "metrics")
        if len(counts) <= len(dropped):
            return None
        allowed = capped(list(counts.values()), self.aggregator._rule.count_cap)
        mended = _mended({nodes[i]: values[i] for i in counts}, allowed)
        records = []
        for i, own, count in zip(counts, mended, allowed, strict=True):
            (name,) = contents[i].metric_records
            record = MetricRecord({**own, self.weighted_by_key: float(count)})
            records.append(RecordDict({**contents[i], name: record}))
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


def _metric_values(content: RecordDict) -> dict[str, Any]:
    return dict(_only(content.metric_records, "MetricRecord"))


def _mended(metrics: dict[int, dict[str, Any]], counts: np.ndarray) -> list[dict[str, Any]]:
    """The metrics that most nodes report, at every node.

    Flower's averages need them all, so a value that is missing, misshapen or not finite becomes
    the others' mean, which leaves that mean as it is.
    """
    mended: list[dict[str, Any]] = [{} for _ in metrics]
    forms = Counter((key, np.shape(own[key])) for own in metrics.values() for key in own)
    for key, shape in (form for form, nodes in forms.items() if nodes > len(metrics) / 2):
        values = [own.get(key) for own in metrics.values()]
        fit = [v is not None and np.shape(v) == shape and _is_finite(v) for v in values]
        usable = [value for value, fits in zip(values, fit, strict=True) if fits]
        mean = np.full(shape, np.nan)
        if usable:
            mean = np.average(np.array(usable, np.float64), 0, counts[fit] / counts.max())
        for node, own, value, fits in zip(metrics, mended, values, fit, strict=True):
            own[key] = value if fits else mean.tolist()
            if not fits:
                _log.warning("Left out the metric %r of node %d: it is %.40r", key, node, value)
    return mended


def _is_finite(value: Any) -> bool:
    return bool(np.isfinite(np.array(value, np.float64)).all())


def _numpy(record: ArrayRecord) -> dict[str, np.ndarray]:
    return {key: array.numpy() for key, array in record.items()}


def _shapes(arrays: dict[str, np.ndarray]) -> frozenset[tuple[str, tuple[int, ...]]]:
    return frozenset((key, cells.shape) for key, cells in arrays.items())


def _log_dropped(dropped: dict[int, str], what: str) -> dict[int, str]:
    for node, why in dropped.items():
        _log.warning("Dropped the %s of node %d: %s", what, node, why)
    return dropped
