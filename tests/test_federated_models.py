"""What real models send: whole weights, masks of infinities and complex layers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import Aggregator, aggregate

pytestmark = pytest.mark.filterwarnings("error")

MASK = np.triu(np.full((4, 4), -np.inf, np.float32), 1)


def descend(sent, first, seed, rounds=30, noise=1.0, rate=0.1):
    """Clients 0 and 1 flip the sign of their steps towards a target."""
    rng, aggregator = np.random.default_rng(seed), Aggregator(seed=seed)
    target, model = rng.normal(size=500), rng.normal(0, first, 500)
    for _ in range(rounds):
        changes = rate * (rng.normal(target, noise, (10, 500)) - model)
        changes[:2] *= -1
        if sent == "changes":
            step, report = aggregator(dict(enumerate(changes)), return_report=True)
            model = model + step
        else:
            model, report = aggregator(dict(enumerate(model + changes)), return_report=True)
    return aggregator, report


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first", [0, 0.1, 0.3])
def test_whole_weights_without_a_start_do_not_hide_attackers(first, seed):
    aggregator, report = descend("weights", first, seed, rounds=15)
    assert [report.weights[i] for i in (0, 1)] == [0, 0] and report.outliers == [0, 1]
    assert "whole weights" in repr(aggregator)


@pytest.mark.parametrize("noise", [0.2, 1, 5])
@pytest.mark.parametrize("rate", [0.003, 0.1, 0.5])
def test_changes_are_not_taken_for_whole_weights(noise, rate):
    assert "whole" not in repr(descend("changes", 0.3, 0, noise=noise, rate=rate)[0])


def test_a_start_of_zero_says_that_updates_are_changes():
    guessing, told = Aggregator(seed=0), Aggregator(seed=0)
    for seed in range(3):
        updates = dict(enumerate(np.random.default_rng(seed).normal(1, 0.001, (6, 50))))
        guessing(updates), told(updates, start=0)
    assert "whole" in repr(guessing) and "whole" not in repr(told)


def test_a_round_of_whole_weights_in_which_nobody_is_heard_keeps_the_model():
    aggregator, _ = descend("weights", 0.3, 0, rounds=15)
    (last,) = aggregator._memory.trail.last.values()
    with pytest.warns(RuntimeWarning, match="no change"):
        assert_array_equal(aggregator({0: last + 1, 1: last + 2}), last)


def with_masks(n=7):
    X = np.random.default_rng(0).normal(size=(n, 300))
    return X, [{"w": row, "mask": MASK.copy(), "best": np.inf} for row in X]


def test_infinities_that_the_clients_share_come_back():
    X, updates = with_masks()
    aggregator, start = Aggregator(seed=0), {**updates[0], "w": np.zeros(300)}
    results = [aggregate(updates), aggregate(updates, eps=0)]
    for options in {}, {}, {"start": start, "reference": {**start, "w": X.mean(axis=0)}}:
        results.append(aggregator(dict(enumerate(updates)), **options))
    for result in results:
        assert_allclose(result["w"], X.mean(axis=0), atol=1e-12)
        assert_array_equal(result["mask"], MASK, strict=True)
        assert result["best"] == np.inf


@pytest.mark.parametrize(
    "odd", [{"mask": -MASK}, {"mask": MASK.T}, {"best": 1.0}, {"w": np.full(300, np.inf)}]
)
def test_a_client_with_other_infinities_is_dropped(odd):
    X, updates = with_masks()
    updates[0] |= odd
    with pytest.warns(RuntimeWarning, match="client 0 .*infinities"):
        result = aggregate(updates)
    assert_allclose(result["w"], X[1:].mean(axis=0), atol=1e-12)
    assert_array_equal(result["mask"], MASK)


def test_clients_that_all_overflow_in_their_own_cells_are_refused():
    X = np.ones((7, 30))
    X[np.arange(7), np.arange(7)] = np.inf
    with pytest.raises(ValueError, match="infinities"):
        aggregate(X)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shift", [1e3, 1e3j])
def test_a_complex_layer_is_averaged_and_judged_in_both_parts(dtype, shift):
    Z = (np.random.default_rng(0).normal(size=(7, 20, 10, 2)) @ [1, 1j]).astype(dtype)
    Z[0] += shift
    updates = {i: {"z": z.T, "one": 1 + 2j} for i, z in enumerate(Z)}
    start = {"z": np.zeros((10, 20), dtype), "one": 1 + 2j}
    for result in aggregate(updates.values()), Aggregator(seed=0)(updates, start=start):
        assert_allclose(result["z"], Z[1:].mean(axis=0).T, atol=1e-6, strict=True)
        assert result["one"] == 1 + 2j


@pytest.mark.heavy
def test_tensors_may_be_complex_or_hold_infinities():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    Z, mask = torch.randn(7, 200, dtype=torch.cfloat), torch.from_numpy(MASK).bfloat16()
    result = aggregate([{"z": z.conj(), "mask": mask} for z in Z])
    torch.testing.assert_close(result, {"z": Z.conj().mean(0), "mask": mask})
