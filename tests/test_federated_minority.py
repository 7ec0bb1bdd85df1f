"""Experts, task heads and rare embedding rows: cells that few of the clients train."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import Aggregator, aggregate

pytestmark = pytest.mark.filterwarnings("error")

CLIENTS, RATE = 10, 0.2


def train(trained, sent="changes", seed=0, size=200, spoil=None, dtype=float, rounds=50):
    """Every cell's best value is 1. `trained(client)` picks its cells of the second array."""
    rng, aggregator = np.random.default_rng(seed), Aggregator(seed=seed)
    model = [rng.normal(0, 0.3, 600).astype(dtype), rng.normal(0, 0.3, size).astype(dtype)]
    first = model[1].copy()
    for _ in range(rounds):
        changes = {}
        for i in range(CLIENTS):
            body, head = (RATE * (rng.normal(1, 0.3, len(w)) - w) for w in model)
            changes[i] = [body, np.zeros(size)]
            changes[i][1][trained(i)] = head[trained(i)]
        if spoil:
            spoil(changes)
        changes = {i: [part.astype(dtype) for part in own] for i, own in changes.items()}
        if sent == "changes":
            step, report = aggregator(changes, return_report=True)
            model = [w + part for w, part in zip(model, step, strict=True)]
        else:
            weights = {i: [model[0] + own[0], model[1] + own[1]] for i, own in changes.items()}
            start = model if sent == "weights and start" else None
            model, report = aggregator(weights, start=start, return_report=True)
    return model, first, report


def first_clients(count, cells=slice(None)):
    return lambda i: cells if i < count else slice(0)


@pytest.mark.parametrize("sent", ["changes", "weights", "weights and start"])
@pytest.mark.parametrize(("trainers", "size"), [(1, 200), (2, 5), (4, 200), (4, 6000), (5, 200)])
def test_an_array_that_a_minority_trains_is_learnt_as_by_the_plain_mean(trainers, size, sent):
    model, first, report = train(first_clients(trainers), sent, size=size, dtype=np.float32)
    left = (1 - RATE * trainers / CLIENTS) ** 50
    assert norm(model[1] - 1) < (left + 0.1) * norm(first - 1)
    assert_allclose(model[0], 1, atol=0.2)
    assert report.outliers == []


@pytest.mark.parametrize("sent", ["changes", "weights", "weights and start"])
@pytest.mark.parametrize("rare", [2, 100])
def test_rare_rows_of_an_embedding_are_learnt_and_unused_ones_stay(rare, sent):
    def trained(i):
        return np.r_[: 4000 + rare * 8 * (i < 3)]

    model, first, report = train(trained, sent, size=6000)
    assert_allclose(model[1][: 4000 + rare * 8], 1, atol=0.3)
    assert_array_equal(model[1][4000 + rare * 8 :], first[4000 + rare * 8 :])
    assert report.outliers == []


@pytest.mark.parametrize("sent", ["changes", "weights"])
def test_every_client_may_train_a_part_of_its_own(sent):
    model, first, report = train(lambda i: slice(i % 5 * 40, i % 5 * 40 + 40), sent)
    assert norm(model[1] - 1) < 0.2 * norm(first - 1)
    assert report.outliers == []


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("rate", [0.02, 0.2])
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_head_is_learnt_though_the_rest_agrees_closely_and_settles_first(noise, rate, whole):
    rng, aggregator, model = np.random.default_rng(0), Aggregator(seed=0), np.zeros(150)
    for _ in range(50):
        changes = rate * (rng.normal(1, noise, (CLIENTS, 150)) - model)
        changes[4:, 100:] = 0
        result = aggregator(
            {i: np.split(row + whole * model, [100]) for i, row in enumerate(changes)}
        )
        model = np.concatenate(result) + (not whole) * model
    assert_allclose(model[100:], 1 - (1 - 0.4 * rate) ** 50, rtol=0.05)


def test_one_round_gives_the_plain_mean_of_an_honest_minority():
    X = np.random.default_rng(0).normal(size=(CLIENTS, 800))
    X[4:, 600:] = 0
    result = aggregate([[row[:600], row[600:]] for row in X])
    assert_allclose(np.concatenate(result), X.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("sent", ["changes", "weights", "weights and start"])
@pytest.mark.parametrize("value", [0.5, 5, 50, 1e6])
@pytest.mark.parametrize("cells", [slice(1), slice(None)])
def test_a_lone_client_cannot_write_what_it_likes(cells, value, sent):
    def spoil(changes):
        changes[0][1][cells] = value

    model, first, _ = train(first_clients(0), sent, spoil=spoil, rounds=1)
    # It may be three times as long as an honest client's change in as many cells.
    honest = RATE * np.sqrt(200 * (1 + 2 * 0.3**2))
    assert norm(model[1] - first) < 3.1 * honest / CLIENTS


@pytest.mark.parametrize("value", [0.5, 5, 1e6])
def test_a_hostile_trainer_is_outvoted_by_the_other_trainers(value):
    def spoil(changes):
        changes[0][1][:] = -value

    model, _, _ = train(first_clients(4), spoil=spoil)
    assert_allclose(model[1].mean(), 1, atol=0.35)
    assert_allclose(model[0], 1, atol=0.2)
