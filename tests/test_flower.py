import doctest
import importlib
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NODES = [11, 22, 33, 44, 55, 66]
heavy = pytest.mark.heavy


@pytest.fixture
def fl(monkeypatch):
    """Flower's classes. Imported here, so that collecting this file costs nothing."""
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    pytest.importorskip("flwr")
    from flwr import app
    from flwr.common import serde
    from flwr.serverapp.strategy import FedAvg
    from flwr.supercore.task_identity import TaskIdentity

    from robustcore.flower import RobustFedAvg

    # Flower's runtime sets these before it runs a ServerApp.
    for name in "_task_id", "_run_id", "_node_id":
        monkeypatch.setattr(TaskIdentity, name, 1)
    return SimpleNamespace(**vars(app), serde=serde, FedAvg=FedAvg, RobustFedAvg=RobustFedAvg)


def weights(node):
    return np.random.default_rng(node).normal(size=(20, 20)).astype(np.float32)


def content(fl, w, count=10, loss=1.0):
    arrays = fl.ArrayRecord({"w": fl.Array(w), "steps": fl.Array(np.array(7))})
    metrics = fl.MetricRecord({"num-examples": count, "loss": loss})
    return fl.RecordDict({"arrays": arrays, "metrics": metrics})


def over_the_wire(fl, message):
    return fl.serde.message_from_proto(fl.serde.message_to_proto(message))


def replies(fl, bodies):
    requests = [fl.Message(fl.RecordDict(), node, "train") for node in NODES]
    pairs = zip(bodies, requests, strict=True)
    return [over_the_wire(fl, fl.Message(body, reply_to=request)) for body, request in pairs]


def honest(fl):
    return [content(fl, weights(node), count=100 + node, loss=node / 10) for node in NODES]


@heavy
def test_honest_rounds_match_fedavg_in_any_order(fl):
    messages = replies(fl, honest(fl))
    arrays, metrics = fl.RobustFedAvg().aggregate_train(1, iter(messages))
    expected, expected_metrics = fl.FedAvg().aggregate_train(1, messages)
    assert_allclose(arrays["w"].numpy(), expected["w"].numpy(), atol=1e-6)
    assert dict(metrics) == pytest.approx(dict(expected_metrics))
    assert [(key, a.dtype) for key, a in arrays.items()] == [("w", "float32"), ("steps", "int64")]
    assert_array_equal(arrays["steps"].numpy(), np.array(7), strict=True)
    assert fl.RobustFedAvg().aggregate_train(1, messages[::-1])[0]["w"].data == arrays["w"].data


@heavy
def test_a_claimed_count_buys_bounded_weight(fl):
    bodies = [content(fl, weights(node), loss=0.0) for node in NODES]
    bodies[0] = content(fl, weights(11), count=10**18, loss=7.0)
    strategy = fl.RobustFedAvg()
    arrays, metrics = strategy.aggregate_train(1, replies(fl, bodies))
    expected = np.average([weights(node) for node in NODES], axis=0, weights=[2, 1, 1, 1, 1, 1])
    assert_allclose(arrays["w"].numpy(), expected, atol=1e-6)
    assert strategy.shares[1][11] == pytest.approx(2 / 7)
    assert metrics["loss"] == pytest.approx(2)
    assert strategy.aggregate_evaluate(1, replies(fl, bodies))["loss"] == pytest.approx(2)


@heavy
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda fl, c: c["arrays"].update(w=fl.Array(weights(0) * np.nan)), "NaN"),
        (lambda fl, c: c["arrays"].update(w=fl.Array(np.zeros(3))), "shape"),
        (lambda fl, c: c["arrays"].pop("w"), "missing"),
        (lambda fl, c: c["arrays"].clear(), "no numbers"),
        (lambda fl, c: setattr(c["arrays"]["w"], "data", b"junk"), "not a readable array"),
        (lambda fl, c: setattr(c["arrays"]["w"], "stype", "other"), "not a readable array"),
        (lambda fl, c: c.pop("arrays"), "0 ArrayRecords"),
        (lambda fl, c: c.update(more=fl.MetricRecord()), "2 MetricRecords"),
        (lambda fl, c: c["metrics"].pop("num-examples"), "'num-examples' is missing"),
        (lambda fl, c: c["metrics"].update({"num-examples": -5}), "example count"),
        (lambda fl, c: c["metrics"].update({"num-examples": [5]}), "example count"),
    ],
)
def test_a_malformed_reply_is_dropped_and_the_round_goes_on(fl, spoil, reason, caplog):
    bodies, strategy = honest(fl), fl.RobustFedAvg()
    spoil(fl, bodies[0])
    messages = replies(fl, bodies)
    arrays, metrics = strategy.aggregate_train(3, messages)
    expected, expected_metrics = fl.FedAvg().aggregate_train(3, messages[1:])
    assert_allclose(arrays["w"].numpy(), expected["w"].numpy(), atol=1e-6)
    assert dict(metrics) == pytest.approx(dict(expected_metrics))
    assert list(strategy.dropped[3]) == [11] and reason in strategy.dropped[3][11]
    assert "node 11" in caplog.text


@heavy
@pytest.mark.parametrize("odd", [{"loss": np.nan}, {"loss": [1.0, 2.0]}, {"more": 1}])
def test_odd_metrics_cost_a_node_only_its_metrics(fl, odd):
    bodies, strategy = honest(fl), fl.RobustFedAvg()
    bodies[0]["metrics"].update(odd)
    messages = replies(fl, bodies)
    expected = pytest.approx(dict(fl.FedAvg().aggregate_evaluate(1, messages[1:])))
    assert dict(strategy.aggregate_train(1, messages)[1]) == expected
    assert dict(strategy.aggregate_evaluate(1, messages)) == expected
    assert strategy.shares[1][11] > 0.1


@heavy
def test_a_round_without_a_usable_majority_changes_nothing(fl):
    strategy = fl.RobustFedAvg()
    messages = replies(fl, honest(fl)[:3] + [fl.RecordDict()] * 3)
    assert strategy.aggregate_train(1, messages) == (None, None)
    assert list(strategy.dropped[1]) == NODES[3:]
    assert strategy.aggregate_evaluate(1, messages) is None
    failures = replies(fl, [fl.Error(1, "out of memory")] * 6)
    assert strategy.aggregate_train(2, failures) == (None, None)
    assert strategy.aggregate_evaluate(2, failures) is None


def grid_of(fl, answer):
    """`answer(node, w)` is the body of the node's reply, or None for silence."""

    def deliver(messages, timeout):
        pairs = [
            (answer(m.metadata.dst_node_id, m.content["arrays"]["w"].numpy()), m) for m in messages
        ]
        return [fl.Message(body, reply_to=m) for body, m in pairs if body is not None]

    return SimpleNamespace(get_node_ids=lambda: NODES, send_and_receive=deliver)


@heavy
@pytest.mark.parametrize("good_rounds", [0, 1])
@pytest.mark.parametrize("failure", ["malformed", "error", "silence"])
def test_the_last_good_model_survives_when_half_of_the_nodes_fail(fl, failure, good_rounds):
    def answer(node, w):
        if node in NODES[:3] and w.mean() >= good_rounds:
            return {"malformed": fl.RecordDict(), "error": fl.Error(2, "failed")}.get(failure)
        return content(fl, w + 1)

    start = content(fl, np.zeros(4))["arrays"]
    result = fl.RobustFedAvg(fraction_evaluate=0).start(grid_of(fl, answer), start, num_rounds=3)
    assert_array_equal(result.arrays["w"].numpy(), np.full(4, good_rounds))


@heavy
@pytest.mark.parametrize(("eps", "moved"), [(None, 0), (0.25, 0), (0.2, 1)])
def test_eps_says_how_many_replies_are_enough(fl, eps, moved):
    def answer(node, w):
        return content(fl, w + 1) if node in NODES[:3] else fl.Error(2, "failed")

    strategy, start = fl.RobustFedAvg(eps=eps, fraction_evaluate=0), content(fl, np.zeros(4))
    result = strategy.start(grid_of(fl, answer), start["arrays"], num_rounds=1)
    assert_array_equal(result.arrays["w"].numpy(), moved)


@heavy
def test_nodes_are_remembered_and_the_reference_is_asked(fl):
    rng, target, asked = np.random.default_rng(0), weights(0), []

    def change(w):
        return ((target - w) / 10 + rng.normal(0, 0.1, w.shape)).astype(np.float32)

    def answer(node, w):
        return content(fl, w - change(w) if node == 11 else w + change(w))

    def reference(server_round, arrays):
        asked.append(server_round)
        return answer(0, arrays["w"].numpy())["arrays"]

    strategy = fl.RobustFedAvg(fraction_evaluate=0, reference_fn=reference)
    strategy.start(grid_of(fl, answer), content(fl, 0 * target)["arrays"], num_rounds=10)
    assert strategy.shares[1][11] > 0.1 and strategy.shares[10][11] == 0
    assert strategy.reports[10].outliers == [11] and asked == list(range(1, 11))


@heavy
def test_the_manuals_server_app_trains_where_fedavg_does_not(fl):
    from flwr.clientapp import ClientApp

    client, target = ClientApp(), weights(0)

    @client.train()
    @client.evaluate()
    def step(message, context):
        if context.node_id == 22:
            return fl.Message(fl.Error(1, "offline"), reply_to=message)
        w = message.content["arrays"]["w"].numpy()
        change = (target - w) / 2 + weights(context.node_id) / 100
        body = (
            content(fl, w - 9 * change, 10**9) if context.node_id == 11 else content(fl, w + change)
        )
        return fl.Message(body, reply_to=message)

    def context(node):
        return fl.Context(1, node, {}, fl.RecordDict(), {})

    def deliver(messages, timeout):
        answers = (client(m, context(m.metadata.dst_node_id)) for m in messages)
        return [over_the_wire(fl, answer) for answer in answers]

    grid = SimpleNamespace(get_node_ids=lambda: NODES, send_and_receive=deliver)
    start, saved = content(fl, np.zeros_like(target))["arrays"], []
    manual = (Path(__file__).parents[1] / "docs" / "federated.md").read_text()
    names = {"initial_arrays": lambda: start, "save": saved.append}
    exec(re.search("```python\n(.*?)```", manual, re.DOTALL)[1], names)
    names["app"](grid, context(1))

    assert_allclose(saved[0]["w"].numpy(), target, atol=0.1)
    assert np.abs(fl.FedAvg().start(grid, start).arrays["w"].numpy() - target).mean() > 10


@heavy
def test_a_strategy_pickled_before_it_had_an_aggregator_goes_on(fl):
    old = fl.RobustFedAvg(eps=0.3)
    for name in "aggregator", "reference_fn", "reports", "_model", "_asked":
        delattr(old, name)
    strategy = pickle.loads(pickle.dumps(old))
    for server_round in 1, 2:
        strategy.aggregate_train(server_round, replies(fl, honest(fl)))
    assert list(pickle.loads(pickle.dumps(strategy)).reports) == [1, 2]


@heavy
def test_the_docstring_and_the_options(fl):
    outcome = doctest.testmod(sys.modules["robustcore.flower"])
    assert outcome.attempted and not outcome.failed
    with pytest.raises(ValueError, match="count_cap"):
        fl.RobustFedAvg(count_cap=0)


def test_without_flower_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "flwr.app", None)
    monkeypatch.delitem(sys.modules, "robustcore.flower", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"robustcore\[flower\]"):
        importlib.import_module("robustcore.flower")
