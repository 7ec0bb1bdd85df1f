import doctest
import importlib
import pickle
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NODES = [11, 22, 33, 44, 55, 66]
RELEASED = Path(__file__).with_name("released") / "federated"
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

    monkeypatch.setattr("secrets.randbits", lambda bits: 0)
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
    assert strategy.reports[1].shares[11] == pytest.approx(2 / 7)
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
@pytest.mark.parametrize("loss", [np.nan, np.inf, [1.0, 2.0], None])
def test_an_odd_metric_costs_a_node_that_metric_alone(fl, loss, caplog):
    bodies, strategy, counts = honest(fl), fl.RobustFedAvg(), np.add(100, NODES)
    for node, body in zip(NODES, bodies, strict=True):
        body["metrics"]["accuracy"] = 1 / node
    del bodies[0]["metrics"]["loss"]
    bodies[0]["metrics"].update({"more": 1} if loss is None else {"loss": loss})
    expected = {
        "loss": np.average(NODES[1:], weights=counts[1:]) / 10,
        "accuracy": np.average(np.divide(1, NODES), weights=counts),
    }
    messages = replies(fl, bodies)
    assert dict(strategy.aggregate_train(1, messages)[1]) == pytest.approx(expected)
    assert dict(strategy.aggregate_evaluate(1, messages)) == pytest.approx(expected)
    assert strategy.reports[1].shares[11] > 0.1 and "'loss' of node 11" in caplog.text


@heavy
def test_a_metric_that_is_nan_at_every_node_leaves_the_others(fl):
    bodies = honest(fl)
    for body in bodies:
        body["metrics"].update({"auc": np.nan, "loss": 2.0})
    metrics = fl.RobustFedAvg().aggregate_evaluate(1, replies(fl, bodies))
    assert np.isnan(metrics["auc"]) and metrics["loss"] == pytest.approx(2)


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
    assert strategy.reports[1].shares[11] > 0.1 and strategy.reports[10].shares[11] == 0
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
def test_a_run_resumes_from_a_checkpoint_of_fedavg(fl):
    def answer(node, w):
        body = content(fl, w + 1 + weights(node) / 100)
        body["arrays"]["steps"] = fl.Array(np.array([node % 2]))
        return body

    grid, start = grid_of(fl, answer), content(fl, 0 * weights(0))["arrays"]
    checkpoint = fl.FedAvg(fraction_evaluate=0).start(grid, start, num_rounds=1).arrays
    assert checkpoint["steps"].numpy() == pytest.approx(0.5)
    arrays = fl.RobustFedAvg(fraction_evaluate=0).start(grid, checkpoint, num_rounds=2).arrays
    assert_allclose(arrays["w"].numpy(), 3, atol=0.05)
    assert arrays["steps"].dtype == "int64"


@heavy
@pytest.mark.parametrize("kept", [True, False])
def test_the_first_model_may_hold_infinity(fl, kept):
    """A mask keeps it, and a running minimum loses it in the first round."""

    def answer(node, w):
        return content(fl, (w if kept else np.minimum(w, 0)) + weights(node))

    first = np.zeros((20, 20), np.float32)
    first[0] = np.inf
    strategy = fl.RobustFedAvg(fraction_evaluate=0)
    result = strategy.start(grid_of(fl, answer), content(fl, first)["arrays"], num_rounds=1)
    expected = np.mean([weights(node) for node in NODES], axis=0) + (first if kept else 0)
    assert_allclose(result.arrays["w"].numpy(), expected, atol=1e-6)


@heavy
def test_nodes_that_send_back_only_what_they_train_are_remembered(fl):
    rng = np.random.default_rng(0)

    def answer(node, w):
        return content(fl, w + (rng.normal(1, 0.3, 400) - w) / (-10 if node == 11 else 10))

    start, strategy = content(fl, np.zeros(400))["arrays"], fl.RobustFedAvg(fraction_evaluate=0)
    start["frozen"] = fl.Array(weights(0))
    strategy.start(grid_of(fl, answer), start, num_rounds=10)
    assert strategy.reports[10].outliers == [11] and strategy.reports[10].weights[11] == 0


@heavy
@pytest.mark.parametrize(("release", "eps"), [("2651630", 0), ("40a7dba", 0.3)])
def test_a_released_strategy_opens_with_its_options_and_its_rounds(fl, release, eps):
    strategy, model = pickle.loads((RELEASED / f"{release}.pickle").read_bytes())
    strategy = pickle.loads(pickle.dumps(strategy))
    assert strategy.aggregator.__getstate__()["options"] == [3, eps, 9]
    assert list(strategy.reports) == list(strategy.dropped) == list(range(1, 11))
    assert strategy.reports[10].shares[2] == pytest.approx(1 / 5 if eps else 1 / 6)
    runpy.run_path(str(RELEASED / "record.py"))["run"](strategy, model, range(10, 11))
    assert strategy.reports[1].weights[1] == (0 if eps else 1)


@heavy
def test_the_example_stops_resumes_and_finishes_without_the_hostile_node(fl, capsys, caplog):
    pytest.importorskip("torch")
    caplog.set_level("INFO", "flwr")  # The example changes it, and this puts it back.
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "flower_batchnorm.py"))
    example["main"]()
    lines = re.findall(
        r"round (\d+): (.*)% correct, outliers {3: '[^']*'}", capsys.readouterr().out
    )
    assert [number for number, _ in lines] == ["10", "20"] and float(lines[1][1]) > 90

    start = fl.ArrayRecord(example["network"]().state_dict())
    plain = fl.FedAvg(fraction_evaluate=0).start(example["LocalGrid"](), start, num_rounds=20)
    assert example["accuracy"](plain.arrays) < 0.8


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
