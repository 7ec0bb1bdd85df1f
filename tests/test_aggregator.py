import copy
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import Aggregator
from robustcore._federated import memory
from robustcore._federated.layers import SKETCH
from robustcore._federated.survey import sketch

pytestmark = pytest.mark.filterwarnings("error")

CLASSES, FEATURES, CLIENTS = 6, 30, 12
HOSTILE, RARE = (0, 1), 11


class Task:
    """Softmax regression on Gaussian classes. With `rare`, one client holds the last class."""

    def __init__(self, rare=False, **options):
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.normal(0, 0.6, (CLASSES, FEATURES))
        self.model, self.rare = np.zeros((FEATURES, CLASSES)), rare
        self.aggregator, self.reports = Aggregator(**{"seed": 0} | options), []

    def examples(self, labels):
        return self.centres[labels] + self.rng.normal(size=(len(labels), FEATURES))

    def gradient(self, client=None, flipped=False):
        labels = self.rng.integers(CLASSES - self.rare, size=100)
        if self.rare and client == RARE:
            labels[:80] = CLASSES - 1
        X = self.examples(labels)
        odds = np.exp(X @ self.model)
        told = CLASSES - 1 - labels if flipped else labels
        return X.T @ (odds / odds.sum(axis=1, keepdims=True) - np.eye(CLASSES)[told]) / 100

    def train(self, rounds, attack=None, present=range(CLIENTS), name=lambda i: i, **options):
        for _ in range(rounds):
            updates = {
                name(i): attack(self) if attack and i in HOSTILE else self.gradient(i)
                for i in present
            }
            step, report = self.aggregator(updates, return_report=True, **options)
            self.model -= 0.3 * step
            self.reports.append(report)
        return report

    def recall(self, label):
        return np.mean((self.examples(np.full(500, label)) @ self.model).argmax(axis=1) == label)


ATTACKS = {
    "sign": lambda task: -task.gradient(),
    "loud sign": lambda task: -10 * task.gradient(),
    "labels": lambda task: task.gradient(flipped=True),
    "push": lambda task: task.gradient() + np.eye(FEATURES, CLASSES) / 2,
    "huge": lambda task: 1e300 * task.gradient(),
}


def rows(n=8, d=600, seed=0):
    return dict(enumerate(np.random.default_rng(seed).normal(size=(n, d))))


def test_honest_clients_give_the_weighted_mean_in_every_round():
    aggregator, counts = Aggregator(seed=0), {i: 10 + i for i in range(9)}
    for seed in range(10):
        updates = rows(seed=seed)
        before = copy.deepcopy(updates)
        expected = np.average(list(updates.values()), axis=0, weights=range(10, 18))
        assert_allclose(aggregator(updates, counts=counts), expected, atol=1e-12)
        np.testing.assert_equal(updates, before)


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_clients_that_agree_exactly_keep_their_weight_and_their_value(value):
    aggregator = Aggregator(seed=0)
    for _ in range(10):
        result, report = aggregator(dict.fromkeys("abcde", np.full(9, value)), return_report=True)
        assert_array_equal(result, value)
        assert set(report.weights.values()) == {1}


@pytest.mark.parametrize("attack", [None, *ATTACKS])
def test_attackers_go_and_the_rare_class_is_learnt(attack):
    task = Task(rare=True)
    report = task.train(50, ATTACKS.get(attack))
    assert [i for i in report.outliers if i != RARE] == (list(HOSTILE) if attack else [])
    assert not attack or max(report.weights[i] for i in HOSTILE) == 0
    assert task.recall(CLASSES - 1) > 0.7 and task.recall(0) > 0.85


def test_a_rare_client_that_joins_late_is_learnt():
    task = Task(rare=True)
    task.train(30, present=range(RARE))
    assert task.recall(CLASSES - 1) < 0.05
    task.train(40)
    assert task.recall(CLASSES - 1) > 0.7


@pytest.mark.parametrize("attack", ["sign", "loud sign", "labels", "huge"])
def test_a_client_that_turns_is_caught_and_one_that_recovers_is_let_back(attack):
    task = Task()
    assert task.train(25).outliers == []
    assert [task.train(10, ATTACKS[attack]).weights[i] for i in HOSTILE] == [0, 0]
    assert task.train(20).outliers == []


def test_a_new_name_earns_no_more_than_an_old_one():
    task = Task()
    task.train(15)
    update = 4 * task.gradient()
    updates = {i: task.gradient() for i in range(CLIENTS)}
    old = copy.deepcopy(task.aggregator)(updates | {0: update}, return_report=True)[1]
    del updates[0]
    new = task.aggregator(updates | {"new": update}, return_report=True)[1]
    assert new.weights["new"] <= old.weights[0] + 1e-9 < 1


def test_a_new_name_in_every_round_does_not_clear_a_record():
    task = Task()
    report = task.train(
        30, ATTACKS["labels"], name=lambda i: (i, len(task.reports)) if i in HOSTILE else i
    )
    assert [report.weights[i, 29] for i in HOSTILE] == [0, 0]


def test_a_rare_class_is_learnt_from_clients_that_each_come_once():
    task = Task(rare=True)
    task.train(50, name=lambda i: (i, len(task.reports)))
    assert task.recall(CLASSES - 1) > 0.7


def test_a_newcomer_cannot_borrow_the_credit_of_a_client_that_is_present():
    task = Task(rare=True)
    task.train(10)
    updates = {i: task.gradient(i) for i in range(CLIENTS)} | {"new": task.gradient(RARE)}
    weights = task.aggregator(updates, return_report=True)[1].weights
    assert weights["new"] < weights[RARE] / 2


def test_clients_may_be_sampled_a_few_at_a_time():
    task, rng = Task(), np.random.default_rng(1)
    for _ in range(60):
        task.train(1, ATTACKS["loud sign"], present=rng.permutation(CLIENTS)[:5].tolist())
    assert sum(r.shares.get(i, 0) for r in task.reports[30:] for i in HOSTILE) < 0.3
    assert min(map(task.recall, range(CLASSES))) > 0.8


def test_a_round_that_is_mostly_hostile_is_held_to_the_scale_of_earlier_ones():
    aggregator, updates = Aggregator(seed=0), rows(5, seed=1)
    aggregator(rows())
    with pytest.warns(RuntimeWarning, match="unchecked"):
        result, report = aggregator(
            updates | {i: 1e6 * updates[i] for i in range(3)}, return_report=True
        )
    assert_allclose(result, (updates[3] + updates[4]) / 2)
    assert report.reasons[0] == "surge"
    everyone = {i: 1e6 * update for i, update in updates.items()}
    assert_allclose(aggregator(everyone), np.mean(list(everyone.values()), axis=0))


def test_a_round_of_removed_clients_changes_nothing():
    task = Task()
    task.train(15, ATTACKS["sign"])
    with pytest.warns(RuntimeWarning, match="no change"):
        result = task.aggregator({0: task.model + 1, 1: task.model + 2}, start=task.model)
    assert_array_equal(result, task.model)


def test_gradients_changes_and_whole_weights_are_judged_alike():
    task, by_change, by_weights = Task(rare=True), Aggregator(seed=0), Aggregator(seed=0)
    for _ in range(25):
        gradients = {i: task.gradient(i, flipped=i in HOSTILE) for i in range(CLIENTS)}
        step = -0.3 * task.aggregator(gradients)
        change = by_change({i: -0.3 * g for i, g in gradients.items()})
        weights = {i: task.model - 0.3 * g for i, g in gradients.items()}
        model, report = by_weights(weights, start=task.model, return_report=True)
        task.model = task.model + step
        assert_allclose(change, step, atol=1e-6)
        assert_allclose(model, task.model, atol=1e-6)
    assert report.weights[0] == 0


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e300])
def test_units_do_not_matter_to_a_round(scale):
    updates = {i: scale * row for i, row in rows().items()}
    expected = np.mean(list(updates.values()), axis=0)
    result = Aggregator(seed=0)(updates | {"wild": np.full(600, 1.7e308)})
    assert_allclose(result, expected, rtol=0, atol=1e-12 * scale)


def test_a_newcomers_pull_is_bounded_at_any_distance():
    for shift in 1, 3, 30, 1e4:
        updates = rows(20)
        honest = np.mean([updates[i] for i in range(4, 20)], axis=0)
        result = Aggregator(seed=0)(updates | {i: updates[i] + shift for i in range(4)})
        assert norm(result - honest) < 4 / 16 * 1.5 * 1.2 * np.sqrt(600), shift


def test_an_update_that_hides_from_the_sketch_is_still_measured():
    updates = rows(9, 2 * SKETCH)
    probes = [np.eye(2 * SKETCH)[k] for k in (0, SKETCH)]
    first, second = sketch([probes], 0, [None])[0].sketches.sum(axis=1)
    hidden = 1e6 * (probes[0] - first * second * probes[1])
    assert not sketch([[hidden]], 0, [None])[0].sketches.any()
    honest = [updates[i] for i in range(4, 9)]
    result = Aggregator(seed=0)(updates | dict.fromkeys(range(4), np.mean(honest, axis=0) + hidden))
    assert_allclose(result, np.mean(honest, axis=0), atol=1e-9)


def test_copies_share_one_vote():
    updates = rows(10)
    _, report = Aggregator(seed=0)(
        updates | dict.fromkeys(range(3), updates[3]), return_report=True
    )
    assert [report.weights[i] for i in range(5)] == [0.25] * 4 + [1]
    assert report.reasons[0] == "copy"


def test_a_reference_lets_back_a_rare_client_that_was_removed():
    def recall(with_reference):
        task = Task(rare=True)
        for _ in range(25):  # While it is broken, its class goes unlearnt.
            updates = {i: task.gradient(i) for i in range(CLIENTS)}
            task.model -= 0.3 * task.aggregator(updates | {RARE: task.gradient(0, flipped=True)})
        for _ in range(50):
            reference = task.gradient(RARE) / 5 + task.gradient() if with_reference else None
            task.train(1, reference=reference)
        return task.recall(CLASSES - 1)

    assert recall(True) > 0.7


def test_a_reference_refutes_and_is_not_averaged_in():
    aggregator, truth = Aggregator(seed=0), np.full(600, 0.3)
    for seed in range(8):
        updates = {i: row / 10 + (truth if i > 1 else -truth) for i, row in rows(seed=seed).items()}
        result, report = aggregator(updates, reference=100 * truth, return_report=True)
    assert_allclose(result, np.mean([updates[i] for i in range(2, 8)], axis=0))
    assert report.weights[0] == 0
    with pytest.warns(RuntimeWarning, match="reference opposes most clients"):
        assert aggregator(updates, reference=-truth, return_report=True)[1].outliers == [0, 1]


def test_eps_limits_removal_and_zero_is_the_plain_mean():
    report = Task(eps=0.05).train(20, ATTACKS["sign"])
    assert sum(weight == 0 for weight in report.weights.values()) == 1
    assert Aggregator(eps=0)(dict(enumerate([1.0, 2.0, 3.0, 4.0, 990.0]))) == pytest.approx(200)


def test_structure_counts_and_malformed_clients():
    updates = {
        name: {"w": row.astype(np.float32), "steps": np.array(7), "none": np.zeros(0)}
        for name, row in zip("abcdef", rows(6).values(), strict=True)
    }
    updates["f"] = {"w": updates["f"]["w"]}
    counts = pd.Series([9, 9, 9, 9, 9, 1e18], list("fedcba"))
    with pytest.warns(RuntimeWarning, match=r"client 'f' \(update\['steps'\] is missing") as caught:
        result = Aggregator(seed=0)(updates, counts=counts)
    expected = np.average([updates[k]["w"] for k in "abcde"], axis=0, weights=[2, 1, 1, 1, 1])
    assert_allclose(result["w"], expected, atol=1e-6)
    assert (result["w"].dtype, result["steps"], caught[0].filename) == (np.float32, 7, __file__)


def test_the_order_of_clients_and_keys_does_not_matter_and_shapes_may_change():
    task, shuffled = Task(), Aggregator(seed=0)
    for t in range(15):
        parts = {i: task.gradient(i, flipped=i in HOSTILE) for i in range(CLIENTS)}
        updates = {i: {"a": g[:10], "b": g[10:]} for i, g in parts.items()}
        step = task.aggregator(updates)
        turn = reversed if t % 2 else list
        other = shuffled({i: dict(turn(updates[i].items())) for i in turn(updates)})
        assert_allclose(other["b"], step["b"], atol=1e-6)
        task.model -= 0.3 * np.vstack([step["a"], step["b"]])
    assert shuffled(rows(CLIENTS), return_report=True)[1].outliers == [0, 1]


@pytest.mark.parametrize("how", ["file", "pickle"])
def test_a_restored_state_goes_on_exactly(how, tmp_path):
    def name(i):
        return [np.int64(i), f"client {i}", ("site", i)][i % 3]

    task = Task(rare=True, count_cap=3, eps=0.3, seed=2**63 + 1)
    task.train(7, ATTACKS["labels"], name=name)
    twin = copy.copy(task)
    twin.rng, twin.model = copy.deepcopy(task.rng), task.model.copy()
    if how == "file":
        task.aggregator.save(tmp_path / "state")
        twin.aggregator = Aggregator.load(tmp_path / "state")
    else:
        twin.aggregator = pickle.loads(pickle.dumps(task.aggregator))
    reports = [each.train(8, ATTACKS["labels"], name=name) for each in (task, twin)]
    assert reports[0] == reports[1] and reports[0].round == 15
    assert_array_equal(task.model, twin.model)


def test_a_released_state_goes_on_as_that_release_did():
    folder = Path(__file__).with_name("released") / "federated"
    changes = runpy.run_path(str(folder / "record.py"))["changes"]
    aggregator = Aggregator.load(folder / "40a7dba.npz")
    with np.load(folder / "40a7dba-models.npz") as models:
        model, expected = models["before"], models["after"]
    for number in range(10, 13):
        weights = {node: {"w": model + change} for node, change in changes(model, number).items()}
        result, report = aggregator(weights, start={"w": model}, return_report=True)
        model = result["w"]
        assert (report.round, report.weights[1]) == (number + 1, 0)
    assert_allclose(model, expected)


def test_the_seed_is_secret_unless_given_and_is_stored(tmp_path):
    def remembered(aggregator):
        aggregator(rows())
        return aggregator._memory.records[0]["update"]

    one, other = Aggregator(), Aggregator()
    one.save(tmp_path / "state")
    twins = Aggregator.load(tmp_path / "state"), pickle.loads(pickle.dumps(one))
    own = remembered(one)
    assert not np.allclose(own, remembered(other))
    for twin in twins:
        assert_array_equal(remembered(twin), own)
    assert_array_equal(remembered(Aggregator(seed=7)), remembered(Aggregator(seed=7)))


def test_honest_clients_are_not_removed_by_chance_once_training_has_converged():
    for seed in range(4):
        rng, model, aggregator = np.random.default_rng(seed), np.zeros(300), Aggregator(seed=seed)
        for _ in range(100):
            gradients = dict(enumerate(model - rng.normal(1, 0.3, (10, 300))))
            step, report = aggregator(gradients, return_report=True)
            model -= 0.2 * step
            assert report.outliers == []


def test_files_that_cannot_be_loaded_or_saved(tmp_path):
    path, aggregator = tmp_path / "state.npz", Aggregator(seed=0)
    aggregator.save(path)
    assert repr(Aggregator.load(path)) == "<Aggregator: 0 rounds, 0 clients>"
    whole = path.read_bytes()
    aggregator({frozenset([i]): row for i, row in rows().items()})
    with pytest.raises(TypeError, match="cannot save the client frozenset"):
        aggregator.save(path)
    assert path.read_bytes() == whole

    for write, cause in [
        (lambda: path.write_bytes(whole[:200]), "not a zip file"),
        (lambda: np.savez(path, x=[1]), "'json' is missing"),
        (
            lambda: np.savez(path, json=json.dumps({"robustcore_format": 99})),
            "format 99 by a newer",
        ),
    ]:
        write()
        with pytest.raises(ValueError, match=f"cannot load an Aggregator .*{cause}"):
            Aggregator.load(path)


def test_memory_is_small_for_each_client_and_bounded(monkeypatch):
    def size(n):
        aggregator = Aggregator(seed=0)
        aggregator(rows(n, 20_000))
        return len(pickle.dumps(aggregator))

    assert size(15) - size(5) < 10 * 4500
    monkeypatch.setattr(memory, "MOST_RECORDS", 5)
    assert size(15) == size(5)


@pytest.mark.parametrize(
    ("updates", "options", "error", "message"),
    [
        ([1.0] * 5, {}, TypeError, "updates must map each client's name"),
        ({}, {}, ValueError, "updates is empty"),
        (dict.fromkeys("abc", ()), {}, ValueError, "updates holds no numbers"),
        ({"a": 1.0, "b": None}, {}, ValueError, "1 malformed clients of 2.*client 'b'"),
        (rows(), {"counts": [1] * 8}, TypeError, "counts must map"),
        (rows(), {"counts": {0: 1}}, ValueError, "counts has no entry for the client 1"),
        (rows(), {"start": np.zeros(3)}, ValueError, r"start has shape \(3,\)"),
        (rows(), {"reference": np.full(600, np.nan)}, ValueError, "reference holds NaN"),
    ],
)
def test_a_refused_round_leaves_no_trace(updates, options, error, message):
    aggregator = Aggregator(seed=0)
    aggregator(rows())
    before = pickle.dumps(aggregator)
    with pytest.raises(error, match=message):
        aggregator(updates, **options)
    assert pickle.dumps(aggregator) == before


def test_the_plot_shows_weights_absences_and_reasons():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from robustcore import plot

    task = Task()
    task.train(10, ATTACKS["huge"], present=range(1, CLIENTS))
    task.train(2, present=range(2, CLIENTS))
    ax = plot.clients(task.reports)
    assert_array_equal(ax.images[0].get_array().filled(-1)[0], [0] * 10 + [-1] * 2)
    assert ax.get_yticklabels()[0].get_text().startswith("1 (")
    for reports, error in ([], ValueError), ([1], TypeError), (task.reports * 2, ValueError):
        with pytest.raises(error, match="reports"):
            plot.clients(reports)
    pyplot.close("all")
