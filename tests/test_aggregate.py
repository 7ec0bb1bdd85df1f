import copy
import pickle
from collections import OrderedDict, namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import Aggregator, aggregate

pytestmark = pytest.mark.filterwarnings("error")


def models(n=10, scale=1.0, centre=0.0):
    rng = np.random.default_rng(0)
    return [
        {
            "weight": rng.normal(centre, scale, (30, 20)).astype(np.float32),
            "bias": rng.normal(centre, scale, 20).astype(np.float32),
            "steps": np.array(7),
        }
        for _ in range(n)
    ]


def mean_of(updates, key="weight", counts=None):
    return np.average([update[key].astype(float) for update in updates], axis=0, weights=counts)


def gaussian(n, d):
    return np.random.default_rng(1).normal(size=(n, d))


@pytest.mark.parametrize("n", [5, 6, 10, 50])
def test_honest_clients_give_the_weighted_mean(n):
    updates, counts = models(n), np.linspace(10, 50, n)
    before = copy.deepcopy(updates)
    result = aggregate(iter(updates), counts=counts)
    for key in "weight", "bias":
        assert_allclose(result[key], mean_of(updates, key, counts), atol=1e-6)
    np.testing.assert_equal(updates, before)


def test_structure_and_dtypes_come_back_exactly():
    Pair = namedtuple("Pair", "half empty")
    update = OrderedDict(
        z=[np.array([0.1, 1e308]), (np.float32(0.3), 2.5, 3, True)],
        a=Pair(np.float16([[0.1]]), np.zeros((0, 3))),
        counters={0: np.array(2**62 + 1), 1: np.uint8([255]), 2: np.array([True, False]), 3: []},
    )
    result = aggregate([update] * 7)
    assert repr(result) == repr(update)
    np.testing.assert_equal(result, update)
    assert not np.shares_memory(result["z"][0], update["z"][0])


def test_counters_take_the_median_and_count_against_nobody():
    updates = models(5)
    for update, steps in zip(updates, [7, 7, 6, 90, 2**63 - 1], strict=True):
        update["steps"] = np.array(steps)
    result, report = aggregate(updates, return_report=True)
    assert (result["steps"], result["steps"].dtype) == (7, np.int64)
    assert_array_equal(report.weights, 1)


def test_updates_of_integers_alone_are_judged():
    X = (10 * gaussian(7, 300)).astype(np.int8)
    X[:2] = 127
    assert_array_equal(aggregate(X), np.median(X[2:], axis=0))


@pytest.mark.parametrize(("n", "hostile"), [(5, 1), (5, 2), (7, 3), (10, 2), (40, 8)])
@pytest.mark.parametrize("shift", [1e-3, 1.0, 3e38])
def test_close_float32_weights_are_told_apart(n, hostile, shift):
    updates = models(n, scale=1e-4, centre=1.0)
    for update in updates[:hostile]:
        update["weight"] += np.float32(shift)
    result, report = aggregate(updates, return_report=True)
    assert_array_equal(report.outliers, np.arange(n) < hostile)
    assert_allclose(result["weight"], mean_of(updates[hostile:]), rtol=0, atol=1.2e-7)
    assert result["weight"].dtype == np.float32


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e300])
def test_units_do_not_matter(scale):
    X = gaussian(9, 200)
    X *= scale
    X[0], X[1] = 1.7e308, -1.7e308
    assert_allclose(aggregate(X), X[2:].mean(axis=0), rtol=0, atol=1e-12 * scale)


def test_a_loud_array_does_not_hide_an_attack_on_a_quiet_one():
    updates = [[1e3 * row[:900], 1e-3 * row[900:]] for row in gaussian(10, 1000)]
    updates[0][1] += 1
    assert_allclose(aggregate(updates)[1], np.mean([u[1] for u in updates[1:]], axis=0))


@pytest.fixture(params=["aggregate", "Aggregator"])
def one_round(request):
    """The result, and the weights in order."""

    def run(updates):
        if request.param == "aggregate":
            result, report = aggregate(updates, return_report=True)
            return result, report.weights
        result, report = Aggregator(seed=1)(dict(enumerate(updates)), return_report=True)
        return result, np.array(list(report.weights.values()))

    return run


def test_a_small_array_does_not_hide_behind_a_large_one(one_round):
    updates = [[row[16:], 0.05 + 0.005 * row[:16]] for row in gaussian(10, 100_016)]
    updates[0][1] = np.full(16, -1.0)
    result, weights = one_round(updates)
    assert weights[0] < 0.05 and weights[1:].min() == 1
    assert_allclose(result[1], np.mean([u[1] for u in updates[1:]], axis=0), atol=0.005)


def test_no_minority_pulls_one_cell_far_from_the_majority(one_round):
    X = gaussian(10, 100_000)
    X[:4, 77] = 100
    result, _ = one_round(X)
    assert abs(result[77]) < 7  # Standard deviations. The mean is at 40.
    assert_allclose(np.delete(result, 77), np.delete(X.mean(axis=0), 77), atol=1e-12)


def test_a_small_variance_among_large_ones_stays_positive(one_round):
    X = np.geomspace(1e-6, 10, 2000) * np.exp(gaussian(10, 2000) / 5)
    X[0, 0] = -0.1
    assert one_round(X)[0][0] == np.median(X[:, 0]) > 0


def test_sparse_updates_keep_the_cells_that_one_client_alone_touches(one_round):
    X = np.zeros((10, 50_000))
    for k, row in enumerate(X):
        row[1000 * k : 1000 * k + 20] = np.linspace(-1, 1, 20)
    assert_allclose(one_round(X)[0], X.mean(axis=0), atol=1e-12)


def test_series_and_frames_are_matched_by_label(one_round):
    values = 10 * np.arange(6.0) + gaussian(7, 6) / 100
    series = [pd.Series(row, list("abcdef")) for row in values]
    frames = [pd.DataFrame(row.reshape(3, 2), [7, 8, 9], ["x", "y"]) for row in values]
    expected = one_round([[row, row.reshape(3, 2)] for row in values[:6]])[0]
    updates = [
        [s.sample(frac=1, random_state=k), f.iloc[::-1, ::-1] if k < 2 else f]
        for k, (s, f) in enumerate(zip(series, frames, strict=True))
    ]
    updates[6][0] = series[6].rename({"a": "z"})
    result, weights = one_round(updates)
    assert weights[6] == 0
    assert_allclose(result[0][list("abcdef")], expected[0], atol=0.01)
    pd.testing.assert_frame_equal(
        result[1], pd.DataFrame(expected[1], [7, 8, 9], ["x", "y"]), atol=0.01
    )


def test_labels_that_cannot_be_matched_are_refused():
    updates = [pd.Series([1.0, 2.0, 3.0], list(keys)) for keys in ["aab"] * 4 + ["aba"]]
    with pytest.warns(RuntimeWarning, match="client 4 .*repeats labels"):
        aggregate(updates)
    with pytest.raises(ValueError, match="updates and counts differ in their index"):
        aggregate(pd.Series([1.0, 2, 3], list("abc")), counts=pd.Series([1, 2, 3], list("cba")))


@pytest.mark.parametrize("shift", [0, 2, 4, 50])
def test_it_is_the_first_round_of_an_aggregator(shift):
    X, counts = gaussian(12, 700), np.arange(1, 13)
    X[:2] += shift
    X[2, :50] += 5 * shift
    first = Aggregator(seed=5)(dict(enumerate(X)), counts=dict(enumerate(counts)))
    assert_array_equal(aggregate(X, counts=counts, seed=5), first)


@pytest.mark.parametrize(("hostile", "eps"), [(8, None), (8, 0.4), (4, 0.2)])
def test_inflated_counts_do_not_buy_a_majority(hostile, eps):
    X, counts = gaussian(20, 300), np.where(np.arange(20) < hostile, 1e9, 10)
    X[:hostile] += 50
    assert_allclose(aggregate(X, counts=counts, eps=eps), X[hostile:].mean(axis=0), atol=1e-9)


def test_a_majority_that_agrees_exactly_wins_exactly():
    X = np.full((5, 40), 0.1)
    X[3:, 7] += [1e-3, 5]
    assert_array_equal(aggregate(X), X[0])


def test_colluding_copies_among_the_honest_share_one_vote():
    X = gaussian(30, 2000)
    X[:6] = X[6:].mean(axis=0) - X[6:].std(axis=0)
    assert_allclose(aggregate(X), X[5:].mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("n", [5, 20, 100])
def test_no_distance_buys_a_group_more_than_the_bounded_pull(n):
    hostile = n // 5
    for shift in 0.25, 0.5, 1, 1.5, 2, 3, 5, 8:
        X = gaussian(n, 500)
        X[:hostile] += shift
        moved = norm(aggregate(X) - X[hostile:].mean(axis=0))
        assert moved < (1e-9 if shift == 8 else hostile / (n - hostile) * 1.5 * np.sqrt(500)), shift


def test_a_few_clients_that_are_far_in_a_few_cells_are_heard_and_many_are_not():
    def pull(clients):
        X = gaussian(20, 1000)
        X[:clients, :100] += 15
        return aggregate(X)[:100].mean() / X[:, :100].mean()

    assert pull(2) > 0.95 and pull(8) < 0.8


def test_a_few_numbers_are_not_cut_for_their_chance_scatter():
    assert aggregate([1.0, 2.0, 3.0, 4.0, 990.0]) == 2.5
    rng = np.random.default_rng(0)
    for cells in 1, 3, 10:
        reports = [aggregate(X, return_report=True)[1] for X in rng.normal(size=(10, 20, cells))]
        assert np.mean([report.weights == 1 for report in reports]) > 0.93


def holding_itself():
    cycle = []
    cycle.append(cycle)
    return cycle


@pytest.mark.parametrize("position", [0, 4])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda u: {**u, "bias": u["bias"] * np.nan}, r"update\['bias'\] holds NaN"),
        (lambda u: {**u, "bias": np.ma.masked_less(u["bias"], 0)}, "masked cell"),
        (lambda u: {"weight": u["weight"]}, r"update\['bias'\] is missing"),
        (lambda u: {**u, "more": 1.0}, r"update\['more'\] is unexpected"),
        (lambda u: {**u, "weight": u["weight"].T}, r"shape \(20, 30\), not \(30, 20\)"),
        (lambda u: {**u, "bias": np.full(20, 1e300)}, "does not fit in float32"),
        (lambda u: {**u, "steps": 7.5}, "does not fit in int64"),
        (lambda u: {**u, "bias": "text"}, "holds text"),
        (lambda u: {**u, "bias": u["bias"] * 1j}, "complex"),
        (lambda u: None, "update is None"),
        (lambda u: holding_itself(), "nested"),
    ],
)
def test_a_malformed_client_is_dropped_and_reported(spoil, reason, position):
    updates = models(5)
    expected = mean_of(updates[:position] + updates[position + 1 :])
    updates[position] = spoil(updates[position])
    with pytest.warns(RuntimeWarning, match=f"client {position} .*{reason}") as caught:
        assert_allclose(aggregate(updates)["weight"], expected, atol=1e-6)
    assert caught[0].filename == __file__
    report = pickle.loads(pickle.dumps(aggregate(updates, return_report=True)[1]))
    assert list(report.dropped) == [position] and report.shares[position] == 0


def test_the_first_client_sets_neither_order_nor_dtype():
    updates = models(5)
    updates[0] = {key: cells.astype(float) for key, cells in reversed(updates[0].items())}
    result = aggregate(updates)
    assert [(key, cells.dtype) for key, cells in result.items()] == [
        (key, cells.dtype) for key, cells in updates[1].items()
    ]
    assert_allclose(result["weight"], mean_of(updates), atol=1e-6)


@pytest.mark.parametrize(("cap", "share"), [(1, 1 / 5), (2, 2 / 6), (10, 10 / 14)])
def test_a_claimed_count_is_capped(cap, share):
    _, report = aggregate(models(5), counts=[1e308, 9, 9, 9, 9], count_cap=cap, return_report=True)
    assert report.shares[0] == pytest.approx(share)


@pytest.mark.parametrize("count", [0, -3, np.nan, np.inf, 10**400, "9", None, [9]])
def test_an_impossible_count_drops_its_client(count):
    with pytest.warns(RuntimeWarning, match="client 0"):
        result = aggregate(models(5), counts=[count, 9, 9, 9, 9])
    assert_allclose(result["weight"], mean_of(models(5)[1:]), atol=1e-6)


def test_eps_of_zero_is_the_plain_mean_and_two_clients_warn():
    assert aggregate([1.0, 2.0, 3.0, 4.0, 990.0], eps=0) == pytest.approx(200)
    assert aggregate([1.0, 2.0, 3.0, 4.0, 990.0], eps=0.2) == pytest.approx(2.5)
    with pytest.warns(RuntimeWarning, match="unchecked"):
        assert aggregate([1.0, 3.0]) == 2


def test_threads_do_not_change_the_result():
    X = gaussian(12, 20_000) * np.linspace(1, 3, 12)[:, None]
    assert_array_equal(aggregate(X, n_threads=1), aggregate(X, n_threads=3))


@pytest.mark.parametrize(
    ("updates", "options", "error", "message"),
    [
        (pd.DataFrame(np.eye(5)), {}, TypeError, "one entry per client, not be DataFrame"),
        ([1.0, 2.0, 3.0], {"counts": {9, 8, 7}}, TypeError, "counts must list"),
        ([], {}, ValueError, "updates is empty"),
        ([{}] * 5, {}, ValueError, "updates holds no numbers"),
        (models(1)[0], {}, TypeError, "one entry per client"),
        (3.0, {}, TypeError, "one entry per client"),
        ([1.0, 2.0, np.nan, None], {}, ValueError, "2 malformed clients of 4"),
        ([None] * 9, {}, ValueError, "and 4 more"),
        ([1.0] * 5, {"counts": [1, 2]}, ValueError, "counts has 2 entries"),
        ([1.0] * 5, {"count_cap": 0.5}, ValueError, "count_cap"),
        ([1.0] * 5, {"eps": 0.5}, ValueError, "eps"),
        ([1.0] * 5, {"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_refusals(updates, options, error, message):
    with pytest.raises(error, match=message):
        aggregate(updates, **options)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_state_dicts_of_tensors(dtype):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)

    def network():
        layers = torch.nn.Linear(30, 20), torch.nn.BatchNorm1d(20)
        return torch.nn.Sequential(*layers).to(getattr(torch, dtype))

    updates = [network().state_dict(keep_vars=True) for _ in range(7)]
    for update in updates:
        update["1.num_batches_tracked"] += 7
    updates[0]["0.weight"] = updates[0]["0.weight"] + 50
    updates[1]["0.bias"] = updates[1]["0.bias"].to("meta")
    result, report = aggregate(updates, counts=torch.full((7,), 5), return_report=True)

    assert report.outliers.tolist() == [True] * 2 + [False] * 5 and "meta" in report.dropped[1]
    expected = torch.stack([update["0.weight"].double() for update in updates[2:]]).mean(0)
    torch.testing.assert_close(result["0.weight"], expected.to(getattr(torch, dtype)))
    torch.testing.assert_close(result["1.num_batches_tracked"], torch.tensor(7))
    network().load_state_dict(result)
